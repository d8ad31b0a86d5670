from django.urls import path

from nace_review.inbox.views import decisions, desk, images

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
    path("judge-banner/", desk.judge_banner, name="judge-banner"),
]
