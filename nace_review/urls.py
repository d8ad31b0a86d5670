from django.contrib import admin
from django.urls import include, path

from nace_review.server import views as server

urlpatterns = [
    path("healthz", server.healthz),
    path("readyz", server.readyz),
    path("metrics", server.metrics),
    path("api/v1/", include("nace_review.api.urls")),
    path("langgraph/", include("nace_review.api.agent_server.urls")),
    path("", include("nace_review.inbox.urls")),
    path("", include("nace_review.reports.urls")),
    path("runs/", include("nace_review.run_pages.urls")),
    path("policy/", include("nace_review.policies.urls")),
    path("", include("nace_review.judging.urls")),
    path("", include("nace_review.front_desk.urls")),
    path("", include("nace_review.agents.urls")),
    path("", include("nace_review.notifications.urls")),
    path("", include("nace_review.accounts.urls")),
    path("admin/", admin.site.urls),
]
