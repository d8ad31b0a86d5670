from django.urls import path

from nace_review.run_pages.views import runs, start
from nace_review.runs.actions import cancel_run, retry_run

app_name = "runs"
urlpatterns = [
    path("", runs.run_list, name="list"),
    path("new/", start.start, name="start"),
    path("<uuid:run_id>/", runs.run_page, name="run"),
    path("<uuid:run_id>/live/", runs.run_page, {"live": True}, name="live"),
    path("<uuid:run_id>/cancel/", runs.change, {"action": cancel_run}, name="cancel"),
    path("<uuid:run_id>/retry/", runs.change, {"action": retry_run}, name="retry"),
    path("<uuid:run_id>/images/<int:line_id>/<slug:digest>", runs.image, name="image"),
]
