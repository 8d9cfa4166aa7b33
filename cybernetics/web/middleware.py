from collections.abc import Callable

from django.http import HttpRequest, HttpResponse, JsonResponse

Respond = Callable[[HttpRequest], HttpResponse]

# The API reference draws its icons from data: addresses, which fetch nothing.
POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; object-src 'none'; frame-ancestors 'none'"
DETAILS = {
    400: "The request cannot be read, or its Host is not one of the server's.",
    404: "There is no such route. /api/v1/docs lists them.",
    405: "This route does not take that method. The Allow header lists those that it does.",
    500: "The server failed. Its log has the cause.",
}


def content_security_policy(respond: Respond) -> Respond:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = respond(request)
        response.headers.setdefault("Content-Security-Policy", POLICY)
        return response

    return middleware


def api_errors_as_json(respond: Respond) -> Respond:
    """Under /api, the errors that Django itself answers are `{detail}` like all others."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = respond(request)
        detail = DETAILS.get(response.status_code)
        if detail and request.path.startswith("/api/") and "json" not in response.get("Content-Type", ""):
            response.content = JsonResponse({"detail": detail}).content
            response["Content-Type"], response["Content-Length"] = "application/json", len(response.content)
        return response

    return middleware
