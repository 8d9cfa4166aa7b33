import os
from typing import Any

from channels.routing import ProtocolTypeRouter, URLRouter
from django.core.asgi import get_asgi_application
from django.utils.module_loading import import_string

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "cybernetics.settings")

django_application = get_asgi_application()


async def http(scope: Any, receive: Any, send: Any) -> None:
    # Imported on first use: the MCP SDK is large, and many servers never get such a call.
    is_mcp = scope["path"] in ("/mcp", "/mcp/")
    chosen = import_string("goals.mcp.endpoint.application") if is_mcp else django_application
    await chosen(scope, receive, send)


application = ProtocolTypeRouter(
    {
        "http": http,
        "websocket": URLRouter(import_string("goals.pages.sockets.urlpatterns")),
    }
)
