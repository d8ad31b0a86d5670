import subprocess
import sys
from datetime import datetime
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict

from gate.schemas.validation import MAX_FAULTS, faults

BAD_PATTERN = {"type": "string", "pattern": "(("}


@pytest.mark.parametrize(
    ("field", "good", "bad"),
    [
        ({"type": "boolean"}, True, "true"),
        ({"type": "string", "maxLength": 1}, "\ud800", "ab"),
        ({"type": "integer"}, 10**30, "1"),
        ({"minimum": 0, "exclusiveMinimum": True}, 0.5, 0),
        ({"maximum": 9, "exclusiveMaximum": False}, 9, 10),
        ({"multipleOf": 0.01}, 19.99, 19.999),
        ({"divisibleBy": 2}, 4, 3),
        ({"items": [{"type": "string"}], "additionalItems": False}, ["a"], ["a", 1]),
        ({"properties": {"a": {"required": True}}}, {"a": 1}, {}),
        ({"type": "string", "enum": ["a"], "nullable": True}, None, "b"),
        ({"type": ["null", {"type": "integer"}]}, 1, "1"),
        ({"extends": {"type": "string"}, "type": "any"}, "a", 1),
        ({"disallow": "string"}, 1, "a"),
        ({"dependencies": {"a": "b"}}, {"a": 1, "b": 1}, {"a": 1}),
        ({"$ref": "#/definitions/flag"}, False, 0),
        ({"oneOf": [{"minimum": 1}, {"maximum": 5}]}, 9, 3),
        ({"pattern": r"^\p{L}+$"}, "Zoë", "Zoë1"),
        ({"pattern": r"^\p{Script=Greek}+$"}, "λ", "l"),
        ({"pattern": r"^(?<n>a+)-\k<n>$"}, "aa-aa", "aa-a"),
        ({"pattern": r"^\d+$"}, "12", "١٢"),
        ({"pattern": r"^(?!0)\d+$"}, "12", "١٢"),
        ({"pattern": r"^a$"}, "a", "a\n"),
        ({"pattern": r"^[\w-.]+$"}, "a-b.c", "a b"),
        ({"pattern": r"^[^[\]]+$"}, "a", "a["),
        ({"pattern": r"^[^]$"}, "\n", "ab"),
        ({"pattern": r"^\<a\/\>[&&]$"}, "<a/>&", "a"),
        ({"pattern": r"^\u{1F600}\u00e9$"}, "😀é", "a"),
        ({"patternProperties": {r"^\p{Lu}": {"type": "integer"}}}, {"É": 1}, {"É": "1"}),
        ({"propertyNames": {"pattern": r"^\p{L}+$"}}, {"é": 1}, {"1": 1}),
    ],
)
@pytest.mark.parametrize("draft", [None, "http://json-schema.org/draft-04/schema#", "unknown"])
def test_keywords_of_every_draft_keep_their_meaning(draft, field, good, bad):
    schema = {"properties": {"x": field}, "definitions": {"flag": {"type": "boolean"}}}
    schema |= {"$schema": draft} if draft else {}
    assert faults(schema, {"x": good}) == {}
    assert [path[:6] for path in faults(schema, {"x": bad})] == ["args.x"]


@pytest.mark.parametrize(
    "field",
    [
        BAD_PATTERN,
        {"$ref": "#/nowhere"},
        {"$ref": "other.json"},
        {"$ref": "#/properties/x"},
        {"type": "str", "minLength": "3"},
        {"not": BAD_PATTERN},
        {"if": BAD_PATTERN, "then": False},
        {"oneOf": [BAD_PATTERN, {"type": "string"}]},
        {"oneOf": [{"format": "date"}, {"format": "time"}]},
        {"pattern": r"^(?:(a|aa)+\1(?=b)|a+!)$"},
        "string",
    ],
)
def test_an_unusable_part_refuses_nothing_and_the_rest_is_still_checked(field):
    schema = {"properties": {"x": field, "force": {"type": "boolean"}}}
    assert faults(schema, {"x": "a" * 60 + "!", "force": "true"}) == {
        "args.force": "This must be true or false, not a string."
    }


class Cat(BaseModel):
    model_config = ConfigDict(extra="forbid")
    kind: Literal["cat"]
    fed: datetime | None = None


class Dog(BaseModel):
    kind: Literal["dog"]


class Visit(BaseModel):
    pets: list[Dog | Cat] | None


def test_a_fault_under_alternatives_is_named_at_its_field():
    value = {"pets": [{"kind": "cat", "fed": "2027-03-32 5pm", "nmae": "Tom"}]}
    assert faults(Visit.model_json_schema(), value, formats=True) == {
        "args.pets.0.fed": "This must be a date and time, like 2027-03-01T17:00:00Z.",
        "args.pets.0.nmae": "There is no such field.",
    }
    assert list(faults(Visit.model_json_schema(), value)) == ["args.pets.0.nmae"]


def test_a_format_takes_what_pydantic_takes():
    value = {"pets": [{"kind": "cat", "fed": "2027-03-01 17:00"}]}
    assert faults(Visit.model_json_schema(), value, formats=True) == {}


def test_faults_are_few_and_never_quote_the_value():
    found = faults({"items": {"not": {"type": "string"}, "maxLength": 2}}, ["hunter2"] * 99)
    assert len(found) == MAX_FAULTS
    assert "hunter2" not in str(found)
    assert faults({"additionalProperties": False}, {"a": 1}) == {
        "args.a": "There is no such field."
    }


KEYWORDS = """type items properties required $ref $id id $schema anyOf oneOf not pattern enum
    minimum exclusiveMinimum dependencies patternProperties format extends string # #a ("""
WORDS = st.sampled_from(KEYWORDS.split())
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.dictionaries(WORDS, JUNK, max_size=4), JUNK)
def test_no_junk_in_one_field_hides_a_fault_in_another(field, value):
    schema = {"properties": {"x": field, "force": {"type": "boolean"}}}
    assert "args.force" in faults(schema, {"x": value, "force": "true"}, formats=True)


def test_the_hook_does_not_import_the_validator():
    code = "import sys, gate.langchain.hook; assert 'gate.schemas.validation' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
