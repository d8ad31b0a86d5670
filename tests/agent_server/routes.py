"""The access matrix of the Agent Server protocol, in the form of tests/support/routes.py.

`developer` made the thread, its run and the assistant. Lines that delete them come last.
"""

from tests.support.routes import DEVELOPERS, EVERYONE, NOBODY, OPERATOR, STAFF, STARTER

OWNER = STARTER | OPERATOR
ASSISTANT = "langgraph/assistants/<assistant_id>"
THREAD = "langgraph/threads/<thread_id>"
RUN = f"{THREAD}/runs/<run_id>"
NEW_RUN = {"assistant_id": "clerk", "input": {"messages": ["Hello"]}}
CRON = "langgraph/runs/crons/<cron_id>"
NEW_CRON = NEW_RUN | {"schedule": "0 0 1 7 *"}
ITEM = {"namespace": ["a"], "key": "k", "value": {}}

ROUTES = [
    ("GET", "langgraph/", NOBODY),
    ("GET", "langgraph/ok", EVERYONE),
    ("GET", "langgraph/openapi.json", EVERYONE),
    ("GET", "langgraph/info", STAFF),
    ("POST", "langgraph/assistants", STAFF, {"graph_id": "clerk"}),
    ("POST", "langgraph/assistants/search", STAFF),
    ("POST", "langgraph/assistants/count", STAFF),
    ("GET", ASSISTANT, STAFF),
    ("PATCH", ASSISTANT, OWNER),
    ("POST", f"{ASSISTANT}/versions", STAFF),
    ("POST", f"{ASSISTANT}/latest", OWNER, {"version": 1}),
    ("GET", f"{ASSISTANT}/graph", STAFF),
    ("GET", f"{ASSISTANT}/schemas", STAFF),
    ("GET", f"{ASSISTANT}/subgraphs", STAFF),
    ("GET", f"{ASSISTANT}/subgraphs/<namespace>", STAFF),
    ("POST", "langgraph/threads", STAFF),
    ("POST", "langgraph/threads/search", STAFF),
    ("POST", "langgraph/threads/count", STAFF),
    ("POST", "langgraph/threads/prune", STAFF, {"thread_ids": []}),
    ("GET PATCH", THREAD, OWNER),
    ("POST", f"{THREAD}/copy", OWNER),
    ("GET", f"{THREAD}/stream", OWNER),
    ("GET PATCH", f"{THREAD}/state", OWNER),
    ("POST", f"{THREAD}/state", STARTER, {"values": {"messages": ["Hi"]}}),
    ("POST", f"{THREAD}/state/checkpoint", OWNER),
    ("GET", f"{THREAD}/state/<checkpoint_id>", OWNER),
    ("GET POST", f"{THREAD}/history", OWNER),
    ("POST", f"{THREAD}/commands", OWNER, {"id": 1, "method": "state.get"}),
    ("POST", f"{THREAD}/stream/events", OWNER, {"channels": ["values"], "since": 0}),
    ("GET", f"{THREAD}/runs", OWNER),
    ("POST", f"{THREAD}/runs", STARTER, NEW_RUN),
    ("POST", f"{THREAD}/runs/stream", STARTER, NEW_RUN),
    ("POST", f"{THREAD}/runs/wait", STARTER, NEW_RUN),
    ("POST", "langgraph/runs", DEVELOPERS, NEW_RUN),
    ("POST", "langgraph/runs/stream", DEVELOPERS, NEW_RUN),
    ("POST", "langgraph/runs/wait", DEVELOPERS, NEW_RUN),
    ("POST", "langgraph/runs/batch", DEVELOPERS, [NEW_RUN]),
    ("POST", "langgraph/runs/cancel", STAFF, {"status": "pending"}),
    ("GET", "langgraph/runs/<run_id>/stream", OWNER),
    ("GET", RUN, OWNER),
    ("GET", f"{RUN}/join", OWNER),
    ("GET", f"{RUN}/stream", OWNER),
    ("POST", f"{RUN}/cancel", OWNER),
    ("POST", "langgraph/runs/crons", DEVELOPERS, NEW_CRON),
    ("POST", f"{THREAD}/runs/crons", STARTER, NEW_CRON),
    ("POST", "langgraph/runs/crons/search", STAFF),
    ("POST", "langgraph/runs/crons/count", STAFF),
    ("POST", "langgraph/store/items/search", STAFF),
    ("POST", "langgraph/store/namespaces", STAFF),
    ("PUT GET DELETE", "langgraph/store/items", STAFF, ITEM),
    ("GET PATCH DELETE", CRON, OWNER),
    ("DELETE", RUN, OWNER),
    ("DELETE", THREAD, OWNER),
    ("DELETE", ASSISTANT, OWNER),
]
