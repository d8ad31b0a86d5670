import json

import pytest

from gate.core.call import Call
from gate.core.messages import Message
from gate.judges.evaluation.records import BadRecords, Record, read_records
from tests.support.labelled import record, records, write_lines


def test_a_file_as_windows_saves_it_reads_the_same(tmp_path):
    clean = write_lines(tmp_path / "clean", records(3))
    text = clean.read_text().replace("\n", "\r\n\r\n").replace('"requested"', '"Requested "')
    (tmp_path / "saved").write_bytes(text.encode("utf-8-sig"))
    assert read_records(tmp_path / "saved") == read_records(clean)


def test_a_written_record_reads_back_the_same(tmp_path):
    first = read_records(write_lines(tmp_path / "a", records(2)))
    assert read_records(write_lines(tmp_path / "b", [r.to_json() for r in first])) == first


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"{oops", "not JSON"),
        (b"[]", "must be a JSON object"),
        (b"[" * 100_000, "recursion"),
        (b'{"id": "\xe9"}', "not UTF-8"),
        ({"label": "maybe"}, "`label` must be"),
        ({"label": None}, "`label` is missing"),
        ({"args": "{}"}, "`args` must be an object"),
        ({"tool": {}}, "`name` is missing"),
        ({"side_effect": "false"}, "`side_effect` must be true or false"),
        ({"messages": ["Send it"]}, "message 1 must be an object"),
        ({"messages": [{"role": "oracle", "content": "x"}]}, "can't be read"),
        ({"messages": [{"role": "assistant", "tool_calls": [7]}]}, "can't be read"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_line_is_reported_by_its_number(tmp_path, line, cause):
    bad = line if isinstance(line, bytes) else json.dumps(record(1, True, **line)).encode()
    (tmp_path / "calls").write_bytes(json.dumps(record(0, True)).encode() + b"\n\n" + bad)
    with pytest.raises(BadRecords, match=f"line 3: .*{cause}"):
        read_records(tmp_path / "calls")


def test_a_missing_or_empty_file_is_named(tmp_path):
    with pytest.raises(BadRecords, match="Can't read"):
        read_records(tmp_path / "none")
    with pytest.raises(BadRecords, match="holds no records"):
        read_records(write_lines(tmp_path / "empty", []))


def test_a_runs_input_and_a_delegates_words_keep_their_roles_in_a_file(tmp_path):
    messages = [Message("input", '{"from": "ann"}'), Message("delegate", "Answer it.")]
    line = Record(Call("reply", {}), messages, True).to_json()
    assert read_records(write_lines(tmp_path / "calls", [line]))[0].messages == messages
