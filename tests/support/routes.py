"""Every route, and who may use it. tests/test_access.py fails on a route that is not here.

All objects in a route belong to one agent, which the group "finance" reviews, and to a run that
`developer` started. A line is `(methods, route, visitors let in)`, then the body to POST, if any.
"""

REVIEWER = {"reviewer"}  # in finance
STRANGER = {"stranger"}  # a reviewer of other agents
OPERATOR = {"operator"}
STARTER = {"developer"}
DEVELOPERS = STARTER | {"other developer"}
AGENT = {"agent"}
AGENTS = AGENT | {"other agent"}

STAFF = DEVELOPERS | OPERATOR
SEES = REVIEWER | OPERATOR | STARTER
ANY_ROLE = REVIEWER | STRANGER | STAFF
SIGNED_IN = ANY_ROLE | {"newcomer"}  # who has no role
EVERYONE = SIGNED_IN | AGENTS | {"anonymous"}
NOBODY = set()

SOCKETS = {"ws/inbox/": ANY_ROLE}
MCP = {"mcp/<slug>": AGENT}  # It needs real servers, so tests/mcp_gateway walks it.

OUTSIDE = "api/v1/outside/runs/<run>"
API = [
    ("GET", "healthz", EVERYONE),
    ("GET", "readyz", EVERYONE),
    ("GET", "metrics", OPERATOR),
    ("GET", "api/v1/", NOBODY),
    ("GET", "api/v1/docs", EVERYONE),
    ("GET", "api/v1/openapi.json", EVERYONE),
    ("GET", "api/v1/agents", ANY_ROLE),
    ("GET", "api/v1/threads", ANY_ROLE),
    ("GET", "api/v1/runs", ANY_ROLE),
    ("POST", "api/v1/runs", DEVELOPERS, {"agent": "billing", "input": "Hello"}),
    # Long polls write on other threads, past the walk's rollback, so their bodies are invalid.
    ("POST", "api/v1/runs/wait", DEVELOPERS, {"agent": "billing"}),
    ("GET", "api/v1/runs/<id>", SEES),
    ("GET", "api/v1/runs/<id>/wait", SEES),
    ("POST", "api/v1/runs/<id>/cancel", STARTER | OPERATOR),
    ("POST", "api/v1/runs/<id>/retry", STARTER),
    ("GET", "api/v1/calls", ANY_ROLE),
    ("GET", "api/v1/calls.csv", ANY_ROLE),
    ("GET", "api/v1/calls.jsonl", ANY_ROLE),
    ("GET", "api/v1/calls/<id>", SEES),
    ("GET", "api/v1/calls/<id>/explanation", SEES),
    ("POST", "api/v1/calls/<id>/decision", REVIEWER, {"type": "approve"}),
    ("POST", "api/v1/calls/<id>/decision/wait", REVIEWER, {"type": "edit"}),
    ("POST", "api/v1/calls/<id>/claim", REVIEWER),
    ("POST", "api/v1/calls/<id>/release", REVIEWER | OPERATOR),
    ("POST", "api/v1/calls/<id>/handover", REVIEWER | OPERATOR, {"group": "finance"}),
    ("POST", "api/v1/calls/<id>/overrule", REVIEWER, {"reason": "It was asked for."}),
    ("POST", "api/v1/calls/<id>/try-again", REVIEWER),
    ("POST", "api/v1/interrupts/<id>/claim", REVIEWER),
    ("POST", "api/v1/interrupts/<id>/release", REVIEWER | OPERATOR),
    ("POST", "api/v1/interrupts/<id>/handover", REVIEWER | OPERATOR, {"group": "finance"}),
    ("GET", "api/v1/standing", ANY_ROLE),
    ("GET", "api/v1/standing/<id>", SEES),
    ("POST", "api/v1/standing/<id>/revoke", REVIEWER | OPERATOR),
    ("GET", "api/v1/interrupts", ANY_ROLE),
    ("GET", "api/v1/interrupts/<id>", SEES),
    ("POST", "api/v1/interrupts/<id>/answer", REVIEWER, {"value": "yes"}),
    ("GET", "api/v1/outside/agent", AGENTS),
    ("POST", "api/v1/outside/runs", AGENTS),
    ("POST", f"{OUTSIDE}/heartbeat", AGENT),
    ("POST", f"{OUTSIDE}/end", AGENT),
    ("POST", f"{OUTSIDE}/calls/wait", AGENT),
    ("GET", f"{OUTSIDE}/calls/<call>/wait", AGENT),
    ("POST", f"{OUTSIDE}/calls/<call>/start", AGENT),
    ("POST", f"{OUTSIDE}/calls/<call>/finish", AGENT),
    ("POST", f"{OUTSIDE}/calls/<call>/refuse", AGENT),
    ("POST", f"{OUTSIDE}/calls/<call>/return", AGENT),
    ("POST", f"{OUTSIDE}/calls/<call>/abandon", AGENT),
    ("POST", f"{OUTSIDE}/calls/<call>/withdraw", AGENT),
]

PAGES = [
    ("GET POST", "accounts/login/", EVERYONE),
    ("GET POST", "accounts/forgot/", EVERYONE),
    ("GET POST", "accounts/reset/<uidb64>/<token>/", EVERYONE),
    ("POST", "accounts/logout/", EVERYONE),
    ("GET", "accounts/enter/<uidb64>/<token>/", SIGNED_IN),  # With a link that is not valid.
    ("GET POST", "account/", SIGNED_IN),
    ("GET POST", "account/password/", SIGNED_IN),
    ("POST", "account/tokens/<int:token_id>/revoke/", REVIEWER),
    ("GET POST", "account/slack/", SIGNED_IN),
    ("POST", "account/slack/<int:link_id>/unlink/", REVIEWER),
    ("POST", "slack/actions/", NOBODY),  # Only Slack's signature opens it.
    ("GET", "", ANY_ROLE),
    ("GET", "standing/", REVIEWER | STRANGER | OPERATOR),
    ("GET", "standing/<uuid:call_id>/", SEES),
    ("POST", "standing/<uuid:call_id>/revoke/", REVIEWER | OPERATOR),
    ("GET", "judge-banner/", OPERATOR),
    ("POST", "calls/reject/", REVIEWER | STRANGER),
    ("GET", "calls/<uuid:call_id>/", SEES),
    ("POST", "calls/<uuid:call_id>/decide/", REVIEWER, {"type": "approve"}),
    ("GET POST", "calls/<uuid:call_id>/edit/", REVIEWER),
    ("POST", "calls/<uuid:call_id>/assign/", REVIEWER | OPERATOR, {"to": "anyone"}),
    ("GET", "calls/<uuid:call_id>/candidates/", REVIEWER | OPERATOR),
    ("GET", "interrupts/<uuid:interrupt_id>/candidates/", REVIEWER | OPERATOR),
    ("POST", "calls/<uuid:call_id>/viewing/", REVIEWER | OPERATOR),
    ("POST", "calls/<uuid:call_id>/overrule/", REVIEWER, {"message": "It was asked for."}),
    ("POST", "interrupts/<uuid:interrupt_id>/assign/", REVIEWER | OPERATOR, {"to": "anyone"}),
    ("POST", "interrupts/<uuid:interrupt_id>/viewing/", REVIEWER | OPERATOR),
    ("GET", "interrupts/<uuid:interrupt_id>/", SEES),
    ("POST", "interrupts/<uuid:interrupt_id>/answer/", REVIEWER, {"arg-value": "yes"}),
    ("GET", "images/<uuid:call_id>/<slug:digest>", SEES),
    ("GET", "history/", SIGNED_IN),
    ("GET", "history/calls.csv", SIGNED_IN),
    ("GET", "history/calls.jsonl", SIGNED_IN),
    ("GET", "history/<uuid:call_id>/", SEES),
    ("POST", "history/<uuid:call_id>/mark/", OPERATOR),
    ("GET", "insights/", OPERATOR),
    ("POST", "agents/answers/<int:number>/dismiss/", STAFF),
    ("POST", "agents/proposals/<int:number>/decline/", STAFF),
    ("GET", "policy/", STAFF),
    ("GET POST", "policy/<slug:slug>/", STAFF),
    ("GET", "policy/<slug:slug>/versions/", STAFF),
    ("GET", "policy/<slug:slug>/versions/<int:number>/", STAFF),
    ("POST", "policy/<slug:slug>/versions/<int:number>/roll-back/", STAFF),
    ("GET", "runs/", SIGNED_IN),
    ("GET POST", "runs/new/", DEVELOPERS),
    ("GET", "runs/<uuid:run_id>/", SEES),
    ("GET", "runs/<uuid:run_id>/live/", SEES),
    ("POST", "runs/<uuid:run_id>/cancel/", STARTER | OPERATOR),
    ("POST", "runs/<uuid:run_id>/retry/", STARTER),
    ("GET", "runs/<uuid:run_id>/images/<int:line_id>/<slug:digest>", SEES),
    ("POST", "interrupts/<uuid:interrupt_id>/route/", REVIEWER),
    ("GET", "front-desks/<slug:slug>/", STAFF),
    ("POST", "front-desks/<slug:slug>/train/", STAFF),
    ("POST", "front-desks/<slug:slug>/discard/", STAFF),
    ("GET POST", "front-desks/<slug:slug>/intent/", STAFF),
    ("GET POST", "front-desks/<slug:slug>/out-of-scope/", STAFF),
    ("GET", "judge/", OPERATOR),
    ("POST", "judge/train/", OPERATOR, {"agent": "billing"}),
    ("GET", "judge/<int:number>/", OPERATOR),
    ("GET", "judge/<int:number>/artifact.json", OPERATOR),
    ("POST", "judge/<int:number>/apply/", OPERATOR, {"agent": "billing"}),
    ("GET", "agents/", STAFF),
    ("GET", "admin/", STAFF),
    ("GET POST", "admin/login/", STAFF),
    ("POST", "admin/logout/", EVERYONE),
    ("GET POST", "admin/password_change/", STAFF),
    ("GET", "admin/password_change/done/", STAFF),
    ("GET", "admin/jsi18n/", STAFF),
    ("GET", "admin/autocomplete/", NOBODY),
    ("GET", "admin/r/<path:content_type_id>/<path:object_id>/", NOBODY),
    ("GET", "admin/<app_label>/", OPERATOR),
    ("GET", "admin/<url>", NOBODY),
]

# Who may view, add, change and delete. The user is one with no role.
MODELS = {
    "auth/user": (OPERATOR, OPERATOR, OPERATOR, OPERATOR),
    "auth/group": (OPERATOR, OPERATOR, NOBODY, OPERATOR),
    "accounts/token": (OPERATOR, NOBODY, NOBODY, NOBODY),
    "audit/auditentry": (OPERATOR, NOBODY, NOBODY, NOBODY),
    "agents/agent": (STAFF, DEVELOPERS, STAFF, STAFF),
    "runs/run": (OPERATOR, NOBODY, NOBODY, NOBODY),
    "ledger/call": (OPERATOR, NOBODY, NOBODY, NOBODY),
    "notifications/channel": (OPERATOR, OPERATOR, OPERATOR, OPERATOR),
    "notifications/slacklink": (OPERATOR, NOBODY, NOBODY, OPERATOR),
    "notifications/delivery": (OPERATOR, NOBODY, NOBODY, NOBODY),
}


def admin_routes(model, view, add, change, delete):
    one = f"admin/{model}/<path:object_id>"
    yield "GET", f"admin/{model}/", view
    yield "GET POST", f"admin/{model}/add/", add
    yield "GET", f"{one}/", STAFF  # It only redirects to the next.
    yield "GET", f"{one}/change/", view
    yield "POST", f"{one}/change/", change
    yield "GET", f"{one}/history/", view
    yield "GET POST", f"{one}/delete/", delete


ADMIN = [line for model, who in MODELS.items() for line in admin_routes(model, *who)]
