import json

from gate.core.text import escaped, printable


def test_a_terminal_shows_each_character_that_a_card_shows():
    text = "a\u3164b\ufe00\U000e0100 é ❤\ufe0f"
    assert escaped(text) == "a\\u3164b\\ufe00\\U000e0100 é ❤\ufe0f"
    assert printable(text) == "a\\u3164b\\ufe00\\udb40\\udd00 é ❤\ufe0f"


def test_printable_text_is_one_line():
    assert printable("a\n\tb\r\u2028") == "a\\u000a\\u0009b\\u000d\\u2028"


def test_escaped_text_is_still_the_same_json():
    text = "é\x7f\x9b\u202e\u3164\U000e0041\ud800"
    assert json.loads(printable(json.dumps(text, ensure_ascii=False))) == text
