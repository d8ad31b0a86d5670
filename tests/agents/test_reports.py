"""A report may be the agent's own work."""

from contextlib import suppress
from dataclasses import asdict

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gate.errors import LoadError
from gate.process.report import Report
from nace_review.accounts.actor import SYSTEM
from nace_review.agents import actions
from nace_review.agents.actions import deploys
from nace_review.agents.reports import read_report
from tests.agents.test_admin import page_of

FLAGS = {"read_only_hint": False, "from_server": False, "suggests_read_only": False}
TOOL = {"name": "pay", "description": "", "schema": {}, **FLAGS}
WORDS = st.sampled_from(
    [
        *("type", "properties", "required", "enum", "$ref", "$defs", "items", "anyOf", "title"),
        *("default", "format", "writeOnly", "object", "string", "array", "a", "#", "\0", "\ud800"),
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)
OBJECTS = st.dictionaries(WORDS, VALUES, max_size=3)
SCHEMAS = st.builds(
    lambda rest, fields: {**rest, "properties": fields},
    OBJECTS,
    st.dictionaries(WORDS, OBJECTS, max_size=2),
)


def nested(depth):
    return {"a": nested(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    ("fields", "where"),
    [
        ({"tools": [{**TOOL, "agent_id": 2}]}, "tools.0.agent_id"),
        ({"tools": [{**TOOL, "name": "x" * 3000}]}, "tools.0.name"),
        ({"tools": [{**TOOL, "schema": nested(200)}]}, "tools.0.schema"),
        ({"input_schema": {"properties": []}}, "input_schema"),
        ({"outline": {"nodes": [], "edges": [["a", "b", True]]}}, "outline"),
        ({"version": "<b>"}, "version"),
    ],
)
def test_a_malformed_report_is_refused_by_field(fields, where):
    with pytest.raises(LoadError, match=f"In {where}"):
        read_report(asdict(Report()) | fields)


def test_no_report_that_is_accepted_breaks_a_page(db, client, make_user, monkeypatch):
    agent = actions.register("shop", graph="a", acting_user=SYSTEM)
    client.force_login(make_user("olga", "developer", "operator"))

    @settings(
        max_examples=60, derandomize=True, deadline=None, suppress_health_check=[*HealthCheck]
    )
    @given(SCHEMAS, SCHEMAS, WORDS)
    def check(schema, other, word):
        tools = [{**TOOL, "name": word, "description": word, "schema": other}]
        outline = {"nodes": [word, "b"], "edges": [[word, "b", True], ["b", word, False]]}
        fields = {"input_schema": schema, "context_schema": other, "warnings": [word]}
        with suppress(LoadError):
            report = read_report(asdict(Report(tools=tools, outline=outline, **fields)))
            monkeypatch.setattr(deploys, "reports_on", lambda agents, _: [(agent, report)])
            actions.deploy([agent])
            for page in (page_of(agent), "/runs/new/?agent=shop", "/policy/shop/"):
                assert client.get(page).status_code == 200

    check()
