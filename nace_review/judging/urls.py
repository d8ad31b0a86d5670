from django.urls import path

from nace_review.judging import views

urlpatterns = [
    path("judge/", views.overview, name="judge"),
    path("judge/train/", views.train, name="judge-train"),
    path("judge/<int:number>/", views.candidate, name="candidate"),
    path("judge/<int:number>/artifact.json", views.artifact, name="candidate-artifact"),
    path("judge/<int:number>/apply/", views.apply, name="candidate-apply"),
]
