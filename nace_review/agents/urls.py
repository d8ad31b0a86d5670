from django.urls import path

from nace_review.agents import views

urlpatterns = [
    path("agents/", views.agents, name="agents"),
    path("agents/proposals/<int:number>/decline/", views.decline, name="decline-proposal"),
    path("agents/answers/<int:number>/dismiss/", views.dismiss, name="dismiss-answer"),
]
