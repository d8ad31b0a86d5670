import itertools
import random

import orjson
import pytest

from gate.masking.masker import Masker
from gate.process.client.parts import Parts
from nace_review.streams import log
from nace_review.streams.log import StreamEvent
from nace_review.worker.tokens import Withheld

SECRET = "open sesame now"


def event_of(text, kind):
    if kind == "tokens":
        return StreamEvent("tokens", [], {"id": "1", "texts": [text]}, [])
    chunk = {"content": [{"type": "text", "text": text}], "additional_kwargs": {}}
    return StreamEvent("messages", [], {"chunk": chunk}, [])


def text_of(event):
    data = event.data
    return "".join(data["texts"]) if "texts" in data else data["chunk"]["content"][0]["text"]


@pytest.mark.parametrize("kind", ["tokens", "blocks"])
def test_however_a_text_is_cut_it_is_masked_as_the_whole_would_be(kind):
    masker, chance = Masker(["log_in.pin"]), random.Random(19)
    masker.marked("log_in", {"pin": SECRET})
    for _ in range(300):
        text = " ".join(chance.choices(["open", "sesame", SECRET, "the door"], k=8))
        cuts = [0, *sorted(chance.choices(range(len(text)), k=chance.randint(0, 30))), len(text)]
        withheld, shown = Withheld(), []
        for start, end in itertools.pairwise(cuts):
            withheld.events.append(event_of(text[start:end], kind))
            shown += map(text_of, withheld.release(masker, ended=False))
        shown += map(text_of, withheld.release(masker, ended=True))
        assert "".join(shown) == masker.text(text)


def test_any_state_comes_back_from_its_parts_and_each_is_stored_once():
    parts, known, chance = Parts({}), log.KnownParts("thread"), random.Random(19)
    items = [1, "a", "\0", {"b": [None]}, "long" * 100, [], {}]
    for _ in range(200):
        state = {
            "list": chance.choices(items, k=chance.randint(0, 6)),
            "dict": {key: chance.choice(items) for key in chance.sample("wxyz", 2)},
            "one": chance.choice(items),
        }
        data, gaps = parts.split(state, ())
        known.texts.update(((each[0], each[1]), log.dumps(each[3])) for each in parts.new)
        assert orjson.loads(orjson.dumps(known.fill(data, gaps))) == state
    assert len(parts.new) == len({(each[0], log.dumps(each[3])) for each in parts.new})
