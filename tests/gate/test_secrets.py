import json
import random
from urllib.parse import quote

from pydantic import BaseModel, SecretStr

from gate.masking.masker import FEW, MASK, Masker, schema_secrets, unmask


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
