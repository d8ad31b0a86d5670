import csv
import io
import json
from dataclasses import asdict
from datetime import datetime

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gate.core.quorum import Approval
from nace_review.reports import export
from tests.support.ledger import recorded

AWKWARD = st.text(list("=+-@;,\t\r\n\" a1'\0\x1b\ud800\u202e＝\xa0"), max_size=8)


def body(response):
    return b"".join(response.streaming_content).decode("utf-8-sig")


@settings(derandomize=True, max_examples=300, deadline=None)
@given(AWKWARD)
@example("a;=1+1")
def test_no_cell_is_a_formula_whatever_the_spreadsheet_splits_at(text):
    free = dict.fromkeys(["name", "tool_call_id", "reason", "decided_by", "message"], text)
    row = dict.fromkeys(export.COLUMNS) | free | {"args": json.dumps({text: text})}
    row["approvers"] = [text, text]
    written = "".join(export.as_csv([[list(row.values())]])).encode()
    for delimiter in ",;\t":
        rows = list(csv.reader(io.StringIO(written.decode(), newline=""), delimiter=delimiter))
        assert not any(cell.strip().startswith(tuple("=+-@＝")) for row in rows for cell in row)
    (row,) = csv.DictReader(io.StringIO(written.decode(), newline=""))
    assert json.loads(row["args"]) == {text: text}
    assert b"\x1b" not in written and b"\0" not in written


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_the_export_has_the_filtered_calls_with_their_arguments_unchanged(shop, olga, form):
    args = {"n": 10**30, "x": 1.0, "text": "é\0\ud800\u2028\n"}
    call = recorded(shop, args=args, status="rejected", risk=0.5)
    recorded(shop)
    text = body(olga.get(f"/history/calls.{form}?status=Rejected"))
    if form == "csv":
        (row,) = csv.DictReader(io.StringIO(text, newline=""))
        row["args"] = json.loads(row["args"])
    else:
        (row,) = map(json.loads, text.splitlines())
    assert list(row) == list(export.COLUMNS)
    assert (row["id"], row["agent"], row["decided_by"]) == (str(call.id), "shop", "rita")
    assert json.dumps(row["args"]) == json.dumps(args)
    assert datetime.fromisoformat(row["created_at"]) == call.created_at
    for name in ("risk", "p_destructive", "p_matches_request"):
        assert float(row[name]) == getattr(call.verdict, name)


def test_the_export_names_everyone_whose_approval_let_a_call_run(shop, olga):
    both = [asdict(Approval(name)) for name in ("ann", "rita")]
    recorded(shop, status="approved", approvals=both, ago=10)
    recorded(shop, status="edited", ago=20)
    recorded(shop, status="rejected", approvals=both[:1], ago=30)
    recorded(shop, ago=40)
    lines = body(olga.get("/history/calls.jsonl")).splitlines()
    assert [json.loads(line)["approvers"] for line in lines] == [["ann", "rita"], ["rita"], [], []]
    rows = csv.DictReader(io.StringIO(body(olga.get("/history/calls.csv"))))
    assert [row["approvers"] for row in rows] == ["ann, rita", "rita", "", ""]


def test_only_a_few_exports_run_at_once_and_each_gives_its_turn_back(shop, olga):
    under_way = [olga.get("/history/calls.csv") for _ in range(export.AT_ONCE)]
    refused = olga.get("/history/calls.jsonl?tool=pay", follow=True)
    assert "busy with other exports" in refused.text
    assert refused.redirect_chain == [("/history/?tool=pay", 302)]
    assert all(map(body, under_way))
    assert body(olga.get("/history/calls.csv")).startswith("id,")


def test_the_export_reads_nothing_until_it_is_read_and_no_query_a_row(
    shop, olga, django_assert_max_num_queries
):
    response = olga.get("/history/calls.csv")
    for _ in range(30):
        recorded(shop)
    with django_assert_max_num_queries(8):
        assert body(response).count("\r\n") == 31


def test_the_pages_csv_tells_excel_that_it_is_utf8(olga):
    assert olga.get("/history/calls.csv").getvalue().startswith(b"\xef\xbb\xbfid,")
    assert olga.get("/history/calls.jsonl").getvalue() == b""
