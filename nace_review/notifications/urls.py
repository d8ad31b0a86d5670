from django.urls import path

from nace_review.notifications import views

urlpatterns = [
    path("slack/actions/", views.slack_actions),
    path("account/slack/", views.slack, name="slack"),
    path("account/slack/<int:link_id>/unlink/", views.unlink, name="slack_unlink"),
]
