import json
import random
from urllib.parse import quote

import pytest
from pydantic import BaseModel, SecretStr

from gate.core.messages import Message
from gate.masking.excerpts import excerpt
from gate.masking.masker import MASK, Masker, schema_secrets, unmask
from gate.masking.values import FEW, LONG, KnownValues


class Login(BaseModel):
    user: str
    password: SecretStr | None = None
    fallback: "Login | None" = None


class Connect(BaseModel):
    logins: list[Login]


def test_a_schemas_secrets_are_masked_at_any_depth_and_wherever_their_values_appear():
    masker = Masker(schema_secrets("connect", Connect.model_json_schema()))
    deep = {"user": "bo", "password": "second-one"}
    args = {"logins": [{"user": "ana", "password": "hunter2", "fallback": deep}], "log": "hunter2!"}
    assert masker.args("connect", args) == {
        "logins": [{"user": "ana", "password": MASK, "fallback": {"user": "bo", "password": MASK}}],
        "log": f"{MASK}!",
    }
    assert masker.args("other", {"logins": "plain"}) == {"logins": "plain"}


def test_a_secret_is_masked_where_json_or_repr_has_escaped_it():
    masker = Masker(["*.key"])
    masker.args("t", {"key": 'a"b\\c\né'})
    assert masker.text(['{"key": "a\\"b\\\\c\\n\\u00e9"}', repr('a"b\\c\né')]) == [
        f'{{"key": "{MASK}"}}',
        f"'{MASK}'",
    ]


def test_an_edit_that_leaves_a_mask_keeps_the_real_value():
    real = {"to": "ana", "key": "hunter2", "note": "key is hunter2"}
    shown = Masker(["*.key"]).args("t", real)
    assert unmask({**shown, "to": "bo"}, shown, real) == {**real, "to": "bo"}
    assert unmask({**shown, "key": "new"}, shown, real)["key"] == "new"


def test_items_that_were_reordered_do_not_get_each_others_secrets():
    real = {"cards": [{"of": "ana", "pin": "1111", "n": 1}, {"of": "bo", "pin": "2222", "n": 2}]}
    shown = Masker(["*.cards.*.pin"]).args("t", real)
    assert [card["pin"] for card in shown["cards"]] == [MASK, MASK]
    swapped = {"cards": shown["cards"][::-1]}
    assert unmask(swapped, shown, real) == swapped
    counted = unmask({"cards": [card | {"n": 2} for card in shown["cards"]]}, shown, real)
    assert counted == {"cards": [card | {"n": 2} for card in real["cards"]]}


def test_a_malformed_part_of_a_schema_hides_no_mark_beside_it():
    odd = {"secret": True, "properties": ["x"], "anyOf": 3, "$ref": "#/$defs/A"}
    assert schema_secrets("t", {"properties": {"a": odd}, "$defs": ["A"]}) == ("t.a",)


def test_each_of_thousands_of_secrets_is_masked_in_each_of_its_forms():
    rng, masker = random.Random(7), Masker(["t.key"])
    lengths = (rng.choice([3, 4, 9, 70]) for _ in range(4 * FEW))
    secrets = ["".join(rng.choices('ab19"é/\\', k=length)) for length in lengths]
    masker.marked("t", {"key": secrets})
    for secret in secrets:
        for form in (secret, json.dumps(secret)[1:-1], quote(secret)):
            assert masker.text(form) == MASK
            assert masker.text(f"It is {form}. So is {form}") == f"It is {MASK}. So is {MASK}"
    assert masker.text("No such thing.") == "No such thing."


@pytest.mark.parametrize("count", [5, 2 * FEW])
def test_known_values_are_found_and_never_cut_however_they_overlap(count):
    rng, known = random.Random(count), KnownValues()
    lengths = [3, 6, *(rng.choice([7, 9, 12, 20]) for _ in range(count))]
    values = ["".join(rng.choices("abc", k=length)) for length in lengths]
    for value in values:
        known.add(value)
        known.places("abc")  # so that it is searched while it grows
    for _ in range(100):
        text = "".join(
            rng.choice(values)[rng.randrange(2) :] + rng.choice(["", " "]) for _ in "123"
        )
        found = known.places(text)
        assert all(text[start:end] in values for start, end in found)
        shown = [" " if any(a <= n < b for a, b in found) else c for n, c in enumerate(text)]
        assert not any(value in "".join(shown) for value in values)

        written = text[: rng.randrange(len(text))]
        unsafe = {
            place
            for value in values
            for start in range(len(written))
            if value.startswith(written[start : start + len(value)])
            for place in range(start + 1, start + len(value))
        }
        assert known.safe_cut(written, len(written)) == max(set(range(len(written) + 1)) - unsafe)


def test_a_very_long_secret_is_found_among_many():
    masker, long = Masker(["t.key"]), "0123456789" * LONG
    masker.marked("t", {"key": [long, *(f"code-{number}" for number in range(2 * FEW))]})
    assert masker.text(f"a {long} b code-399 c") == f"a {MASK} b {MASK} c"


def test_an_excerpt_is_made_again_only_once_there_is_more_to_mask():
    masker, said = Masker(["t.pin"]), [Message("user", "It is 4711, for ann.")]
    (first,) = excerpt(said, masker, 100)
    assert excerpt(said, masker, 100)[0] is first
    assert excerpt(said, masker, 10)[0].text != first.text

    made = Message("assistant", "", tool_calls=({"id": "1", "name": "t", "args": {"pin": 4711}},))
    assert excerpt([*said, made], masker, 100)[0].text == f"It is {MASK}, for ann."
    made = Message("assistant", "", tool_calls=({"id": "2", "name": "t", "args": {"to": "ann"}},))
    excerpt([*said, made], masker, 100)
    masker.include(["t.to"])
    assert excerpt([*said, made], masker, 100)[0].text == f"It is {MASK}, for {MASK}."
