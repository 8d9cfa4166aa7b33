"""What follows from the server's address. `serve` speaks no TLS, so an https address means a proxy."""

from urllib.parse import urlsplit

from cybernetics.settings.base import PUBLIC_URL
from cybernetics.settings.variables import whole_number

_is_https = PUBLIC_URL.startswith("https://")

# Forwarded headers are believed only from this many proxies: anyone can send them.
ALLAUTH_TRUSTED_PROXY_COUNT = whole_number("CYBERNETICS_PROXY_COUNT", 1 if _is_https else 0)
SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https") if ALLAUTH_TRUSTED_PROXY_COUNT else None
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL] if PUBLIC_URL else []
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _is_https
ACCOUNT_DEFAULT_HTTP_PROTOCOL = "https" if _is_https else "http"

# With no proxy to believe, every request would look like plain HTTP and be redirected for ever.
SECURE_SSL_REDIRECT = _is_https and bool(SECURE_PROXY_SSL_HEADER)
SECURE_SSL_HOST = urlsplit(PUBLIC_URL).netloc or None
SECURE_REDIRECT_EXEMPT = [r"^(healthz|readyz|metrics)$"]
SECURE_HSTS_SECONDS = whole_number("CYBERNETICS_HSTS_SECONDS", 365 * 24 * 3600) if _is_https else 0
SECURE_HSTS_INCLUDE_SUBDOMAINS = True
# Joining the browsers' preload list binds a whole domain for years, which is for its owner to decide.
SILENCED_SYSTEM_CHECKS = ["security.W021"]
