import os
import subprocess
import sys

import numpy
import pytest

from gate.judges.encoder import DEFAULT, Encoder, NoEncoder, SharedEncoder, _files_in, _from_hub


def test_texts_that_mean_the_same_lie_closer_than_others(encoder):
    refund, money, rain = encoder.encode(["Refund my order", "I want my money back", "It rains"])
    assert refund @ money > refund @ rain + 0.3


def test_any_text_gives_a_unit_vector_that_does_not_depend_on_its_neighbours(encoder):
    texts = ["", "\0\ud800", "字" * 100_000, "hello"]
    vectors = encoder.encode(texts)
    assert numpy.linalg.norm(vectors, axis=1) == pytest.approx([1] * 4, abs=1e-5)
    assert (Encoder.load().encode(["hello"]) == vectors[-1:]).all()
    assert encoder.encode([]).shape == (0, vectors.shape[1])


def test_a_folder_serves_as_well_and_the_cache_stays_within_its_bound(encoder):
    folder = _from_hub(DEFAULT)
    assert (Encoder.load(str(folder)).encode(["a"]) == encoder.encode(["a"])).all()
    small = Encoder(*_files_in(folder), cached=3)
    small.encode(list("abcdef"))
    assert small._vector.cache_info().currsize == 3


def test_a_folder_without_a_model_says_what_it_lacks(tmp_path):
    with pytest.raises(NoEncoder, match=r"needs tokenizer\.json and one of"):
        Encoder.load(str(tmp_path))


def test_broken_files_are_logged_and_leave_the_product_without_an_encoder(tmp_path, caplog):
    for name in ("tokenizer.json", "model.onnx"):
        (tmp_path / name).write_text("nonsense")
    shared = SharedEncoder(str(tmp_path))
    assert shared.wait() is None
    assert "can't be loaded" in shared.why_not
    assert "word lists alone" in caplog.text


def test_with_no_hub_and_no_cache_it_says_why(tmp_path):
    code = "from gate.judges.encoder import *; s = shared_encoder(); s.wait(); print(s.why_not)"
    env = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path), "NACE_REVIEW_ENCODER": ""}
    said = subprocess.check_output([sys.executable, "-c", code], env=os.environ | env, text=True)
    assert f"The encoder {DEFAULT} can't be loaded" in said


def test_a_process_that_exits_while_the_model_opens_waits_for_it(encoder):
    code = (
        "import atexit, sys, time; opened = []; atexit.register(lambda: print(len(opened)))\n"
        "from gate.judges.encoder import Encoder, shared_encoder\n"
        "first = Encoder.__init__\n"
        "Encoder.__init__ = lambda *given: opened.append(first(*given))\n"
        "shared_encoder()\n"
        "while 'onnxruntime' not in sys.modules: time.sleep(0.001)\n"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1\n"
