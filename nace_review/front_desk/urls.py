from django.urls import path

from nace_review.front_desk import views

app_name = "front_desk"
urlpatterns = [
    path("interrupts/<uuid:interrupt_id>/route/", views.route, name="route"),
    path("front-desks/<slug:slug>/", views.overview, name="overview"),
    path("front-desks/<slug:slug>/train/", views.train, name="train"),
    path("front-desks/<slug:slug>/discard/", views.discard, name="discard"),
    path("front-desks/<slug:slug>/intent/", views.intent, name="intent"),
    path("front-desks/<slug:slug>/out-of-scope/", views.out_of_scope, name="out-of-scope"),
]
