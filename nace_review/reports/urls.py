from django.urls import path

from nace_review.reports.views import calls, insights

app_name = "history"
urlpatterns = [
    path("history/", calls.history, name="calls"),
    path("history/calls.csv", calls.download, {"form": "csv"}, name="csv"),
    path("history/calls.jsonl", calls.download, {"form": "jsonl"}, name="jsonl"),
    path("history/<uuid:call_id>/", calls.record, name="call"),
    path("history/<uuid:call_id>/mark/", calls.mark, name="mark"),
    path("insights/", insights.insights, name="insights"),
]
