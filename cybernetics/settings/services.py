"""The database, the broker, the model providers and the logs."""

from typing import Any

from cybernetics.settings.base import HOME, env

# Storage

DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATABASE_URL = env.str("DATABASE_URL", "")
DATABASES: dict[str, dict[str, Any]] = {
    "default": env.db_url_config(DATABASE_URL)
    if DATABASE_URL
    else {"ENGINE": "django.db.backends.sqlite3", "NAME": HOME / "cybernetics.sqlite3"}
}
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
        "pool": {"min_size": 1, "max_size": env.int("CYBERNETICS_DATABASE_POOL", 8), "timeout": 30},
        # A frozen worker must not keep a board's lock past its lease.
        "options": "-c idle_in_transaction_session_timeout=10s",
        **DATABASES["default"].get("OPTIONS", {}),
    }

# Jobs and live updates

REDIS_URL = env.str("REDIS_URL", "")
CELERY_BROKER_URL = REDIS_URL or "memory://"
CELERY_BROKER_TRANSPORT_OPTIONS = {} if REDIS_URL else {"polling_interval": 0.01}
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CHANNEL_LAYERS = {
    # The core Redis layer raises after five idle seconds; the pub/sub one does not.
    "default": {"BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer", "CONFIG": {"hosts": [REDIS_URL]}}
    if REDIS_URL
    else {"BACKEND": "channels.layers.InMemoryChannelLayer", "CONFIG": {"capacity": 1000}}
}
# What every worker does every few seconds to mend what a crash or a lost message left behind.
SWEEPS = ["goals.sweep.sweep", "relay.approvals.sweep", "relay.webhooks.following.sweep"]

# Models

DEFAULT_MODEL = env.str("CYBERNETICS_MODEL", "")
SERVER_PROVIDERS = {
    name: {
        "api_key": env.str(f"{name.upper()}_API_KEY", "").strip(),
        "base_url": env.str(f"{name.upper()}_BASE_URL", "").strip(),
    }
    for name in ("openai", "anthropic", "deepseek")
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"text": {"format": "{asctime} {levelname} {message}", "style": "{"}},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "text"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {
        "django.request": {"level": "ERROR"},
        **{
            name: {"level": env.str("CYBERNETICS_LOG_LEVEL", "INFO")}
            for name in ("cybernetics", "gate", "goals", "relay")
        },
    },
}
