from django.urls import path

from nace_review.inbox.views import decisions, desk, images, standing, team
from nace_review.ledger.models import Call
from nace_review.runs.models import Interrupt

_TEAM = {"assign": team.assign, "candidates": team.candidates, "viewing": team.viewing}

app_name = "inbox"
urlpatterns = [
    path("", desk.inbox, name="inbox"),
    path("calls/reject/", decisions.reject_several, name="reject-several"),
    path("calls/<uuid:call_id>/", desk.card, name="card"),
    path("calls/<uuid:call_id>/decide/", decisions.decide, name="decide"),
    path("calls/<uuid:call_id>/edit/", decisions.edit, name="edit"),
    path("interrupts/<uuid:interrupt_id>/", desk.interrupt, name="interrupt"),
    path("interrupts/<uuid:interrupt_id>/answer/", decisions.answer, name="answer"),
    path("images/<uuid:call_id>/<slug:digest>", images.image, name="image"),
    path("standing/", standing.listing, name="standing-list"),
    path("standing/<uuid:call_id>/", standing.detail, name="standing"),
    path("standing/<uuid:call_id>/revoke/", standing.revoke, name="standing-revoke"),
    path("judge-banner/", desk.judge_banner, name="judge-banner"),
    path("calls/<uuid:call_id>/overrule/", team.overrule, name="overrule"),
    *(
        path(f"{kind}s/<uuid:{kind}_id>/{verb}/", view, {"model": model}, name=f"{verb}-{kind}s")
        for kind, model in (("call", Call), ("interrupt", Interrupt))
        for verb, view in _TEAM.items()
    ),
]
