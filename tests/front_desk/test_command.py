import io
import json

import pytest
from django.core.management import CommandError, call_command

from nace_review.example.front_desk import INTENTS

# Names that say nothing, so that only examples can teach them.
RECORDS = [
    {"text": text, "intents": [f"k{number}"], "split": "test" if place > 3 else "train"}
    for number, texts in enumerate(INTENTS.values())
    for place, text in enumerate(texts)
]


@pytest.fixture
def write(tmp_path, settings):
    settings.DATA_DIR = tmp_path

    def write(records, name="requests.jsonl"):
        (tmp_path / name).write_text("\n".join(map(json.dumps, records)))
        return str(tmp_path / name)

    return write


def intents(*args):
    call_command("intents", *args, "--json", stdout=(out := io.StringIO()))
    return json.loads(out.getvalue())


def test_evaluate_scores_the_whole_set_and_each_intent(encoder, write):
    requests = [
        {"text": "Where is my parcel? Also, refund me.", "intents": ["k2", "k0"]},
        {"text": "Delete my account", "intents": ["k0"]},
        {"text": "Not yet looked at", "intents": ["k1"], "reviewed": False},
    ]
    found = intents("evaluate", write(requests), "--examples", write(RECORDS, "examples.jsonl"))
    assert (found["requests"], found["exact_set"], found["macro_f1"]) == (2, 0.5, 0.5556)
    assert found["intents"]["k0"] == {"precision": 1, "recall": 0.5, "f1": 0.6667, "support": 2}


def test_a_candidate_is_saved_only_if_it_wins_or_is_forced(encoder, write, tmp_path):
    file, first = write(RECORDS), tmp_path / "intents" / "candidate-1.json"
    assert intents("train", file, "--baseline-only")["baseline"]["requests"] == 6
    assert not first.exists()
    assert intents("train", file)["wins"]
    assert intents("evaluate", file, "--candidate", str(first))["exact_set"] == 1
    with pytest.raises(CommandError, match="no better on 6 held-out"):
        intents("train", file, "--candidate", str(first))
    assert "candidate-2" in intents("train", file, "--candidate", str(first), "--force")["saved"]


@pytest.mark.parametrize(
    "line, cause",
    [
        (b"{", "Invalid JSON"),
        (b'{"text": "\xff", "intents": []}', "Invalid JSON"),
        (b'{"text": " ", "intents": []}', "`text`"),
        (b'{"text": "a", "intents": "b"}', "`intents`"),
        (b'{"text": "a", "intents": [], "split": "dev"}', "`split`"),
        (b'{"text": "a", "intents": [], "spans": [{"intent": "b", "span": "a"}]}', "a span"),
    ],
)
def test_a_bad_line_is_named_by_its_number(tmp_path, line, cause):
    (tmp_path / "bad").write_bytes(b'{"text": "a", "intents": ["b"]}\n\n' + line)
    with pytest.raises(CommandError, match=f"line 3: {cause}"):
        intents("train", str(tmp_path / "bad"))
