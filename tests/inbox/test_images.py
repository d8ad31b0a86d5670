import base64
import io

import pytest
from PIL import Image

from gate.drex.images import fit_images
from nace_review.runs.images import content_type


@pytest.mark.parametrize(
    ("kind", "size", "served_as"),
    [
        ("BMP", (4, 4), "image/bmp"),
        ("JPEG", (8000, 6000), "image/jpeg"),
        ("PNG", (9000, 9000), None),
        ("TIFF", (4, 4), None),
    ],
)
def test_a_reviewer_can_see_exactly_the_images_that_the_judge_can(kind, size, served_as):
    file = io.BytesIO()
    Image.new("L", size).save(file, kind)
    judged, _ = fit_images([base64.b64encode(file.getvalue()).decode()])
    assert (content_type(file.getvalue()), bool(judged)) == (served_as, bool(served_as))
