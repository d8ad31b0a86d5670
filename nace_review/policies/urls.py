from django.urls import path

from nace_review.policies import views

app_name = "policies"
urlpatterns = [
    path("", views.overview, name="overview"),
    path("<slug:slug>/", views.edit, name="edit"),
    path("<slug:slug>/versions/", views.versions, name="versions"),
    path("<slug:slug>/versions/<int:number>/", views.version, name="version"),
    path("<slug:slug>/versions/<int:number>/roll-back/", views.roll_back, name="roll-back"),
]
