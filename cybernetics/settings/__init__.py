"""Django settings. What an operator may change comes from the environment: docs/running-a-server/configuration.md."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import django_stubs_ext
import environ
import platformdirs
from django.http.request import split_domain_port

from cybernetics.home import stored_secret_key
from cybernetics.settings.variables import database, model_providers, one_of, origin, whole_number

django_stubs_ext.monkeypatch()
env = environ.Env()
PACKAGE = Path(__file__).resolve().parents[1]

# The data directory, the secret key and the server's address

HOME = Path(env.str("CYBERNETICS_HOME", "") or platformdirs.user_data_path("cybernetics")).expanduser().resolve()
HOME.mkdir(mode=0o700, parents=True, exist_ok=True)
SECRET_KEY = env.str("CYBERNETICS_SECRET_KEY", "") or stored_secret_key(HOME)
DEBUG = False

# The address that people use, when it is not the one `serve` listens on.
PUBLIC_URL = origin(env.str("CYBERNETICS_URL", ""))
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", *env.list("CYBERNETICS_ALLOWED_HOSTS", default=[])]
if PUBLIC_URL:
    ALLOWED_HOSTS.append(split_domain_port(PUBLIC_URL.partition("://")[2])[0])

# Requests a minute for each token; 0 for no limit.
API_RATE = whole_number("CYBERNETICS_API_RATE", 30_000)
METRICS_TOKEN = env.str("CYBERNETICS_METRICS_TOKEN", "").strip()
# What the commands of one sandbox may use together; 0 for no cap.
SANDBOX_MEMORY_MB = whole_number("CYBERNETICS_SANDBOX_MEMORY_MB", 8192)
SANDBOX_PROCESSES = whole_number("CYBERNETICS_SANDBOX_PROCESSES", 4096)
SANDBOX_DISK_MB = whole_number("CYBERNETICS_SANDBOX_DISK_MB", 32_768)
# How many checks and set-ups run at once on this machine.
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
CHECK_SLOTS = whole_number("CYBERNETICS_CHECK_SLOTS", CORES, least=1)
# Room for a goal with every text at its limit, in any script.
DATA_UPLOAD_MAX_MEMORY_SIZE = 4 * 2**20
FILE_UPLOAD_TEMP_DIR = HOME  # where a sweep finds what a killed server left
FILE_UPLOAD_HANDLERS = [
    "cybernetics.web.files.WholeNames",
    "django.core.files.uploadhandler.MemoryFileUploadHandler",
    "django.core.files.uploadhandler.TemporaryFileUploadHandler",
]

# `serve` speaks no TLS, so an https address means a proxy.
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

# Storage

DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
EMBEDDED_DATABASE = HOME / "cybernetics.sqlite3"
DATABASE_URL = env.str("DATABASE_URL", "")
DATABASES: dict[str, dict[str, Any]] = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": EMBEDDED_DATABASE}}
if DATABASE_URL:
    DATABASES["default"] = database(DATABASE_URL)
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    # A deferred transaction that turns out to write fails at once instead of waiting for the lock.
    DATABASES["default"]["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        "init_command": "PRAGMA journal_mode=WAL",
    }
else:
    DATABASES["default"]["CONN_HEALTH_CHECKS"] = True
    DATABASES["default"]["OPTIONS"] = {
        "pool": {
            "min_size": 1,
            "max_size": whole_number("CYBERNETICS_DATABASE_POOL", 8),
            "timeout": 30,
            "reconnect_timeout": 5,
        },
        **DATABASES["default"].get("OPTIONS", {}),
    }

# Jobs and live updates

REDIS_URL = env.str("REDIS_URL", "")
CELERY_BROKER_URL = REDIS_URL or "memory://localhost/"
# A message is only a hint, so nobody waits long to send one.
CELERY_BROKER_TRANSPORT_OPTIONS = {"max_retries": 0, "socket_connect_timeout": 2, "socket_timeout": 5}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CHANNEL_LAYERS = {"default": {"BACKEND": "channels.layers.InMemoryChannelLayer", "CONFIG": {"capacity": 1000}}}
if REDIS_URL:
    # Redis publishes across all its databases, so two installations that share one would hear each other.
    _number = urlsplit(REDIS_URL).path.strip("/")
    # The core Redis layer raises after five idle seconds; the pub/sub one does not.
    CHANNEL_LAYERS["default"] = {
        "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
        "CONFIG": {"hosts": [REDIS_URL], "prefix": f"cybernetics{_number if _number.isdecimal() else 0}."},
    }
# What every worker does every few seconds to mend what a crash or a lost message left behind.
SWEEPS = [
    "goals.sweep.sweep",
    "goals.sweep.tidy",
    "goals.routines.firing.sweep",
    "relay.approvals.sweep",
    "relay.webhooks.dispatch.sweep",
    "cybernetics.web.idempotency.sweep",
    "cybernetics.audit.index.sweep",
    "cybernetics.disk.sweep",
]
# Gives the search index the words that the pages show for an event.
EVENT_AS_SHOWN = "goals.pages.history_text.in_every_language"

# Models

DEFAULT_MODEL = env.str("CYBERNETICS_MODEL", "")
CONTEXT_TOKENS = whole_number("CYBERNETICS_CONTEXT_TOKENS", 0, least=1000)
OPENAI_PROTOCOL = one_of("CYBERNETICS_OPENAI_PROTOCOL", "chat", "responses")
SERVER_PROVIDERS = model_providers(DEFAULT_MODEL)
OLLAMA_CONTEXT_TOKENS = whole_number("OLLAMA_CONTEXT_LENGTH", 0)

# Logs

_log_level = one_of("CYBERNETICS_LOG_LEVEL", "info", "debug", "warning", "error").upper()
_log_format = one_of("CYBERNETICS_LOG_FORMAT", "text", "json")
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "text": {"()": "cybernetics.logs.TextFormatter"},
        "json": {"()": "cybernetics.logs.JsonFormatter"},
    },
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": _log_format}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {
        "django.request": {"level": "ERROR"},
        **{name: {"level": _log_level} for name in ("cybernetics", "gate", "goals", "relay")},
    },
}

# Apps and pages

INSTALLED_APPS = [
    "goals",
    "relay",
    "gate",
    "cybernetics",
    "cybernetics.apps.AdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.contrib.humanize",
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "django_htmx",
    "ninja",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "cybernetics.web.middleware.content_security_policy",
    "cybernetics.web.middleware.api_errors_as_json",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "cybernetics.web.idempotency.forms_once",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
]
ROOT_URLCONF = "cybernetics.urls"
ASGI_APPLICATION = "cybernetics.asgi.application"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # Beside the package in a checkout, inside it in the wheel.
        "DIRS": [PACKAGE.parent / "templates" if (PACKAGE.parent / "manage.py").exists() else PACKAGE / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "goals.pages.navigation.navigation",
            ],
        },
    },
]
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

# People

AUTH_USER_MODEL = "cybernetics.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "home"
ACCOUNT_ADAPTER = "cybernetics.accounts.adapters.AccountAdapter"
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_LOGOUT_REDIRECT_URL = "account_login"
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_SIGNUP_FIELDS = ["username*", "password1*", "password2*"]
ACCOUNT_RATE_LIMITS = {"login": "30/m/ip", "login_failed": "10/m/ip,5/5m/key", "change_password": "5/m/user"}
# Room enough that a flood of made-up names cannot push a real name's count out.
CACHES = {"default": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache", "OPTIONS": {"MAX_ENTRIES": 100_000}}}
if REDIS_URL:
    CACHES["default"] = {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": REDIS_URL}

# Single sign-on

OIDC_ISSUER = env.str("CYBERNETICS_OIDC_ISSUER", "").rstrip("/")
OIDC_NAME = (env.str("CYBERNETICS_OIDC_NAME", "") or "SSO") if OIDC_ISSUER else ""
OIDC_CLIENT_SECRET: str = env.str("CYBERNETICS_OIDC_CLIENT_SECRET") if OIDC_ISSUER else ""
SOCIALACCOUNT_ADAPTER = "cybernetics.accounts.adapters.SocialAdapter"
SOCIALACCOUNT_PROVIDERS: dict[str, dict[str, Any]] = {}
if OIDC_ISSUER:
    SOCIALACCOUNT_PROVIDERS["openid_connect"] = {
        "OAUTH_PKCE_ENABLED": True,
        "APP": {
            "provider_id": "sso",
            "name": OIDC_NAME,
            "client_id": env.str("CYBERNETICS_OIDC_CLIENT_ID"),
            "secret": OIDC_CLIENT_SECRET,
            "settings": {"server_url": OIDC_ISSUER},
        },
    }

# Language and time

LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("zh-hans", "简体中文")]
LOCALE_PATHS = [PACKAGE / "locale"]
TIME_ZONE = env.str("CYBERNETICS_TIME_ZONE", "UTC")
