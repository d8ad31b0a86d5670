from django.urls import path

from nace_review.history.views import calls, insights, policy

app_name = "history"
urlpatterns = [
    path("history/", calls.history, name="calls"),
    path("history/calls.csv", calls.download, {"form": "csv"}, name="csv"),
    path("history/calls.jsonl", calls.download, {"form": "jsonl"}, name="jsonl"),
    path("history/<uuid:call_id>/", calls.record, name="call"),
    path("history/<uuid:call_id>/mark/", calls.mark, name="mark"),
    path("insights/", insights.insights, name="insights"),
    path("policy/", policy.overview, name="policies"),
    path("policy/<slug:slug>/", policy.edit, name="policy"),
    path("policy/<slug:slug>/versions/", policy.versions, name="versions"),
    path("policy/<slug:slug>/versions/<int:number>/", policy.version, name="version"),
    path("policy/<slug:slug>/versions/<int:number>/roll-back/", policy.roll_back, name="roll-back"),
]
