import html
import json

import pytest
from django.utils.html import strip_tags

from nace_review.inbox.diff import diff
from nace_review.inbox.rendering import render_value
from nace_review.inbox.text import json_text, visible

HIDDEN = "\x00\x1b\r\x7f\x85\u2009\xad\u200b\u202e\u2066\u2028\u3164\ufe0f\ufeff\ud800\U000e0041"


@pytest.mark.parametrize("char", HIDDEN, ids=ascii)
def test_a_hidden_character_is_shown_as_a_marked_escape(char):
    shown = visible(f"a{char}b")
    assert shown.isascii()
    assert shown.startswith('a<span class="esc">\\')
    assert json_text(char).isprintable()
    assert json.loads(json_text(char)) == char


def test_ordinary_text_in_any_script_is_left_alone():
    text = "Grüße, 世界, שלום ❤\ufe0f\n\tnext"
    assert visible(text) == text


@pytest.mark.parametrize("key", ["body", "sql", "command", "code"])
def test_markup_is_inert_at_every_depth(key):
    value = {key: "<img src=x>", "<img>": [{"a": {"b": {"c": {"d": "<img>"}}}}] * 50}
    assert "<img" not in render_value(value)


def test_values_that_look_alike_are_told_apart():
    values = [5, "5", 5.0, None, "null", "", " ", True, "true", [], "[]"]
    assert len({strip_tags(render_value(v).replace("<q>", '"')) for v in values}) == len(values)


def test_long_text_is_folded_with_a_mark_and_nothing_is_dropped():
    text = "harmless" + "\n" * 300 + "x" * 5000 + " rm -rf / &"
    shown = html.unescape(strip_tags(render_value(text)))
    assert shown.replace("5,296 more characters", "") == text


def test_a_diff_names_what_changed_even_if_only_its_type():
    lines = diff({"a": {"n": 1}, "same": 2, "gone": 3}, {"a": {"n": 1.0}, "same": 2})
    assert [(line.kind, line.text) for line in lines] == [
        ("head", "a.n"),
        ("del", "1"),
        ("add", "1.0"),
        ("head", "gone"),
        ("del", "3"),
    ]


@pytest.mark.parametrize("size", [100, 5000])
def test_a_diff_of_long_text_shows_the_changed_line_and_counts_the_rest(size):
    before = "\n".join(map(str, range(size)))
    lines = list(diff({"t": before}, {"t": before.replace("\n50\n", "\nfifty\n")}))
    assert [line.text for line in lines if line.kind in ("add", "del")] == ["50", "fifty"]
    assert "⋯ 46 unchanged lines" in [line.text for line in lines]


def test_a_no_break_space_is_marked_quietly_unless_it_hides_among_others():
    assert visible("a\u00a0b") == 'a<span class="esc esc-quiet">\\u00a0</span>b'
    assert "quiet" not in visible("a\u00a0\u202eb")
    assert '"esc"' in visible("pay\u200dpal")
    assert "esc" not in visible("\U0001f468\u200d\U0001f469")
