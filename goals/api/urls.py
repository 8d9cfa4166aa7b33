"""The API's routes, and how every error becomes `{detail}`."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.core.exceptions import SuspiciousOperation
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.http.multipartparser import MultiPartParserError
from django.urls import path
from ninja import NinjaAPI
from ninja.errors import AuthenticationError, HttpError, ValidationError
from ninja.openapi.schema import OpenAPISchema

from cybernetics import limits
from cybernetics.errors import Refusal, describe
from cybernetics.web import idempotency
from cybernetics.web.rates import OverRate
from goals.actions.confirm import Unwarned
from goals.api import boards, conversation, evidence, goals, history, routines
from goals.api.base import Token

KEY_PARAMETER = {
    "name": idempotency.HEADER,
    "in": "header",
    "description": "Makes it safe to send this request again: it is carried out once, and gets the same reply.",
    "schema": {"type": "string", "minLength": 1, "maxLength": idempotency.KEY_LENGTH},
}


class Api(NinjaAPI):
    def get_openapi_schema(self, **options: Any) -> OpenAPISchema:
        schema = super().get_openapi_schema(**options)
        for operations in schema["paths"].values():
            if post := operations.get("post"):
                post["parameters"] = [*post.get("parameters", ()), KEY_PARAMETER]
        return schema


def honour_idempotency_key(run: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    @wraps(run)
    def view(request: HttpRequest, **parameters: Any) -> HttpResponse:
        if request.method == "POST" and idempotency.HEADER in request.headers:
            try:
                if actor := Token()(request):
                    return idempotency.once(request, actor, lambda: run(request, **parameters))
            except (Refusal, SuspiciousOperation, MultiPartParserError) as raised:
                return api.on_exception(request, raised)
        return run(request, **parameters)

    return view


api = Api(
    title="Cybernetics",
    version="1",
    description="Hand goals to LLM agents, and follow what is measured. Send `Authorization: Bearer TOKEN`.",
    auth=Token(),
    urls_namespace="api",
)
api.add_decorator(honour_idempotency_key, mode="view")
for module in (boards, goals, evidence, conversation, history, routines):
    api.add_router("", module.router)


def error(status: int, detail: str, headers: dict[str, str] | None = None) -> HttpResponse:
    return JsonResponse({"detail": detail}, status=status, headers=headers)


@api.exception_handler(Refusal)
def refused(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    return error(refusal.status, str(refusal), refusal.headers if isinstance(refusal, OverRate) else None)


@api.exception_handler(Unwarned)
def unwarned(request: HttpRequest, refusal: Unwarned) -> HttpResponse:
    detail = str(refusal)
    if not refusal.drift.cannot_be_confirmed:
        detail += " To confirm all the same, send acceptWarnings: true."
    return JsonResponse({"detail": detail, "warnings": refusal.drift.warnings}, status=refusal.status)


@api.exception_handler(AuthenticationError)
def unauthenticated(request: HttpRequest, _error: AuthenticationError) -> HttpResponse:
    detail = "Send a valid token that has not ended, as `Authorization: Bearer TOKEN`."
    return error(401, detail, {"WWW-Authenticate": "Bearer"})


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
    if refusal := limits.refusal_of(raised) or limits.refusal_of(cause):
        return refused(request, refusal)
    return error(422, f"The body cannot be read: {cause}")


urlpatterns = [path("", api.urls)]
