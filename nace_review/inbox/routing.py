from django.urls import path

from nace_review.inbox.consumer import InboxConsumer

websocket_urlpatterns = [path("ws/inbox/", InboxConsumer.as_asgi())]
