import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gate.core.values import canonical
from nace_review.inbox.schema_form import SchemaForm

SCHEMA = {
    "type": "object",
    "$defs": {
        "Address": {
            "type": "object",
            "properties": {"city": {"type": "string"}, "zip": {"type": "string", "maxLength": 5}},
            "required": ["city"],
        }
    },
    "properties": {
        "amount": {"type": "integer", "maximum": 100},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": None},
        "speed": {"enum": ["slow", "fast"], "default": "slow"},
        "urgent": {"type": "boolean"},
        "to": {"$ref": "#/$defs/Address"},
        "tags": {"type": "array", "items": {"type": "string"}, "maxItems": 3},
    },
    "required": ["amount", "to"],
}
ARGS = {"amount": 5, "note": None, "speed": "slow", "to": {"city": "Oslo"}, "tags": ["a"]}

text = st.text(st.characters() | st.sampled_from("\r\n\x00\ud800\u202e "), max_size=8)
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3),
    max_leaves=6,
)


def submit(schema, *value, raw=False, **changes):
    """What a browser would send: every control, with its line breaks as CRLF."""
    shown = SchemaForm(schema, *value, raw=raw)
    shown.as_div().encode()
    sent = {name: field.initial for name, field in shown.fields.items()}
    sent |= {f"arg-{name}": item for name, item in changes.items()}
    data = {
        name: "on" if item is True else item.replace("\n", "\r\n")
        for name, item in sent.items()
        if item is not False
    }
    form = SchemaForm(schema, *value, data=data, raw=raw)
    form.is_valid()
    return form


@settings(max_examples=120, derandomize=True, deadline=None)
@given(st.dictionaries(text, values, max_size=4))
def test_values_that_are_left_alone_come_back_exactly(args):
    form = submit({"type": "object"}, args | {"mine": "old"}, mine="new")
    assert canonical(form.value) == canonical(args | {"mine": "new"})


@pytest.mark.parametrize(
    "kept", [2**80, 1.0, -0.0, None, "", "a\r\nb", "a\r\nb\n", "\x00", "\ud800"]
)
def test_awkward_values_survive_an_edit_of_the_raw_json(kept):
    shown = SchemaForm({}, {"kept": kept, "mine": "old"}, raw=True).fields["arg-value"].initial
    form = submit({}, {"kept": kept, "mine": "old"}, raw=True, value=shown.replace("old", "new"))
    assert canonical(form.value) == canonical({"kept": kept, "mine": "new"})


def test_an_edited_text_keeps_its_kind_of_line_break():
    assert submit({}, {"a": "x\r\ny"}, a="x\nz").value == {"a": "x\r\nz"}
    assert submit({}, {"a": "x\ny"}, a="x\nz").value == {"a": "x\nz"}


@pytest.mark.parametrize(
    ("before", "changes", "after"),
    [
        (None, {"note": "hi"}, "hi"),
        (None, {"note-null": False}, ""),
        ("hi", {"note": ""}, ""),
        ("hi", {"note-null": True}, None),
        ("", {}, ""),
    ],
)
def test_null_and_empty_are_different_answers(before, changes, after):
    assert submit(SCHEMA, ARGS | {"note": before}, **changes).value == ARGS | {"note": after}


@pytest.mark.parametrize(
    ("item", "before", "shown", "typed", "after"),
    [
        ("string", ["a", "7"], "a\n7", " b \n\n7\n", ["b", "7"]),
        ("string", ["a"], "a", "", []),
        ("string", [], "", "a, b", ["a, b"]),
        ("number", [1, 2.0], "1\n2.0", "1\n2.0\n3", [1, 2.0, 3]),
        ("string", [" a", ""], '[\n  " a",\n  ""\n]', '[" a"]', [" a"]),
    ],
)
def test_a_list_is_edited_as_lines_unless_they_would_change_it(item, before, shown, typed, after):
    schema = {"properties": {"to": {"type": "array", "items": {"type": item}}}}
    assert SchemaForm(schema, {"to": before}).fields["arg-to"].initial == shown
    assert canonical(submit(schema, {"to": before}, to=typed).value) == canonical({"to": after})


def test_a_list_of_objects_has_a_control_for_each_member():
    stops = {"type": "array", "items": {"$ref": "#/$defs/Address"}}
    schema = {"$defs": SCHEMA["$defs"], "properties": {"stops": stops}}
    value = {"stops": [{"city": "Oslo"}, {"city": "Rome"}]}
    names = {field.label: name[4:] for name, field in SchemaForm(schema, value).fields.items()}
    form = submit(schema, value, **{names["stops[1].city"]: "Bern"})
    assert form.value == {"stops": [{"city": "Oslo"}, {"city": "Bern"}]}
    form = submit(schema, value, **{names["stops[1].zip"]: "1234567"})
    assert list(form.errors) == [f"arg-{names['stops[1].zip']}"]


def test_errors_appear_at_their_fields():
    form = submit(SCHEMA, ARGS, amount="500", tags="a\nb\nc\nd", **{"to.zip": "1234567"})
    assert set(form.errors) == {"arg-amount", "arg-tags", "arg-to.zip"}
    assert "at most 100" in form.errors["arg-amount"][0]


@pytest.mark.parametrize("bad", ["NaN", "1e999", '{"a": 1, "a": 2}', "[" * 100_000, "{", ""])
def test_text_that_is_not_strict_json_is_refused(bad):
    assert list(submit({}, {}, raw=True, value=bad).errors) == ["arg-value"]


def test_a_new_value_starts_from_the_defaults_and_asks_for_what_is_required():
    assert set(submit(SCHEMA).errors) == {"arg-amount", "arg-to.city"}
    form = submit(SCHEMA, amount="7", urgent="false", **{"to.city": "Rome"})
    assert form.value == {
        "amount": 7,
        "note": None,
        "speed": "slow",
        "urgent": False,
        "to": {"city": "Rome"},
    }


def test_a_schema_that_refers_to_itself_or_to_nothing_still_gives_a_form():
    tree = {"type": "object", "properties": {"kid": {"$ref": "#"}}, "required": ["kid"]}
    assert len(SchemaForm(tree).fields) == 1
    broken = {"properties": {"a": {"$ref": "#/$defs/Gone"}}}
    assert submit(broken, {"a": 1}).is_valid()


def test_markup_in_a_schema_stays_text():
    schema = {"properties": {"<i>": {"description": "<b>x</b>", "enum": ["<u>"]}}}
    html = SchemaForm(schema, {"<i>": "<u>"}).as_div()
    assert not any(tag in html for tag in ("<i>", "<b>", "<u>"))


def test_a_javascript_pattern_or_an_old_keyword_costs_a_form_none_of_its_controls():
    name = {"type": "string", "pattern": r"^\p{L}+$", "required": True}
    form = SchemaForm({"properties": {"name": name, "age": {"enum": 3, "type": "integer"}}}, {})
    assert list(form.fields) == ["arg-name", "arg-age"]
