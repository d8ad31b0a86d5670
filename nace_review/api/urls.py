"""The API: its routers, and how a refusal is worded."""

from django.http import HttpRequest, HttpResponse
from django.urls import path
from ninja import NinjaAPI
from ninja.errors import AuthenticationError, ValidationError
from ninja.operation import Operation

from nace_review import db
from nace_review.api.auth import PersonToken
from nace_review.api.outside import routes as outside
from nace_review.api.v1 import calls, cards, catalog, exports, interrupts, progress, runs, standing
from nace_review.api.wire import reply
from nace_review.errors import Invalid, ReviewError


class Api(NinjaAPI):
    def get_openapi_operation_id(self, operation: Operation) -> str:
        """Generated clients name their methods by these, so the package is left out."""
        return super().get_openapi_operation_id(operation).replace("_v1_", "_")


api = Api(
    title="Nace Review",
    version="1",
    description="Start runs, follow them, and decide the tool calls that the gate holds.",
    urls_namespace="api",
    auth=PersonToken(),
)
api.add_router("", progress.router)  # first, or `/runs/wait` would be read as a run's id
api.add_router("", runs.router)
api.add_router("", calls.router)
api.add_router("", cards.router)
api.add_router("", standing.router)
api.add_router("", exports.router)
api.add_router("", interrupts.router)
api.add_router("", catalog.router)
api.add_router("", outside.router)


@api.exception_handler(ReviewError)
def refused(request: HttpRequest, error: ReviewError) -> HttpResponse:
    fields = {"fields": error.fields} if isinstance(error, Invalid) else {}
    return reply({"detail": str(error), **fields}, error.status)


@api.exception_handler(ValidationError)
def bad_parameter(request: HttpRequest, error: ValidationError) -> HttpResponse:
    return refused(request, Invalid({str(each["loc"][-1]): each["msg"] for each in error.errors}))


@api.exception_handler(AuthenticationError)
def unknown_token(request: HttpRequest, error: AuthenticationError) -> HttpResponse:
    response = reply({"detail": "Send a valid token, as `Authorization: Bearer TOKEN`."}, 401)
    response["WWW-Authenticate"] = "Bearer"
    return response


def database_away(request: HttpRequest, error: object) -> HttpResponse:
    response = reply({"detail": "The database is not answering. Try again shortly."}, 503)
    response["Retry-After"] = "1"
    return response


for unreachable in db.Unreachable:
    api.add_exception_handler(unreachable, database_away)

urlpatterns = [path("", api.urls)]
