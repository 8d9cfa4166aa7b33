"""The API's routes, and how every error becomes `{detail}`."""

from django.conf import settings
from django.core.exceptions import RequestDataTooBig, SuspiciousOperation
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.http.multipartparser import MultiPartParserError
from django.urls import path, re_path
from django.views.decorators.csrf import csrf_exempt
from ninja import NinjaAPI
from ninja.errors import AuthenticationError, HttpError, ValidationError

from cybernetics.errors import Refusal, describe
from goals.api import boards, conversation, goals
from goals.api.base import Token

api = NinjaAPI(
    title="Cybernetics",
    version="1",
    description="Hand goals to LLM agents, and follow what is measured. Send `Authorization: Bearer TOKEN`.",
    auth=Token(),
    urls_namespace="api",
)
for module in (boards, goals, conversation):
    api.add_router("", module.router)


def error(status: int, detail: str) -> HttpResponse:
    return JsonResponse({"detail": detail}, status=status)


@api.exception_handler(Refusal)
def refused(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    return error(refusal.status, str(refusal))


@api.exception_handler(AuthenticationError)
def unauthenticated(request: HttpRequest, _error: AuthenticationError) -> HttpResponse:
    response = error(401, "Send a valid token, as `Authorization: Bearer TOKEN`.")
    response["WWW-Authenticate"] = "Bearer"
    return response


@api.exception_handler(ValidationError)
def invalid(request: HttpRequest, invalid: ValidationError) -> HttpResponse:
    # The location starts with where the value was sent, and for a body with our name for it.
    errors = (
        {**each, "loc": each["loc"][2 if each["loc"][0] == "body" else 1 :] or ["body"]} for each in invalid.errors
    )
    return error(422, describe(errors))


@api.exception_handler(HttpError)
@api.exception_handler(SuspiciousOperation)
@api.exception_handler(MultiPartParserError)
def unreadable(request: HttpRequest, raised: Exception) -> HttpResponse:
    cause = raised.__cause__ or raised
    if isinstance(cause, RequestDataTooBig):
        return error(413, f"The request is over the limit of {settings.DATA_UPLOAD_MAX_MEMORY_SIZE:,} bytes.")
    return error(422, f"The body cannot be read: {cause}")


@csrf_exempt
def no_such_route(request: HttpRequest) -> HttpResponse:
    return error(404, "There is no such route. /api/v1/docs lists them.")


urlpatterns = [path("", api.urls), re_path("", no_such_route)]
