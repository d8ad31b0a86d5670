import pytest


@pytest.fixture(params=["words", "encoder"])
def either_way(request):
    """The encoder, and then none."""
    return request.getfixturevalue("encoder") if request.param == "encoder" else None
