"""Django settings, all read from the environment. docs/operations.md lists the variables."""

from pathlib import Path
from typing import Any

import django_stubs_ext
import environ

from controlplane import logs
from controlplane.documents.limits import MAX_BODY_BYTES
from controlplane.stack.home import Home, default_directory

django_stubs_ext.monkeypatch()

env = environ.Env()
PACKAGE = Path(__file__).parent

# A process that brings no key or database of its own is a command meant for the local stack.
if "CONTROLPLANE_SECRET_KEY" not in env and not env.str("DATABASE_URL", default=""):
    env.ENVIRON = {**env.ENVIRON, **Home(default_directory()).published_settings()}

SECRET_KEY = env.str("CONTROLPLANE_SECRET_KEY", default="")
ENCRYPTION_KEYS: list[str] = env.list("CONTROLPLANE_ENCRYPTION_KEYS", default=[])
ALLOWED_HOSTS = env.list("CONTROLPLANE_ALLOWED_HOSTS", default=["localhost", "127.0.0.1", "[::1]"])
REDIS_URL: str = env.str("REDIS_URL", default="")

RESYNC_SECONDS: float = env.float("CONTROLPLANE_RESYNC_SECONDS", default=600)
DEEP_RESYNC_SECONDS: float = env.float("CONTROLPLANE_DEEP_RESYNC_SECONDS", default=10 * 3600)
# The server is asked to end each watch this soon, so longer silence means a dead connection.
WATCH_SECONDS: int = env.int("CONTROLPLANE_WATCH_SECONDS", default=25)

DATABASES: dict[str, dict[str, Any]] = {}
if env.str("DATABASE_URL", default=""):
    DATABASES["default"] = env.db_url("DATABASE_URL") | {"CONN_HEALTH_CHECKS": True}
    DATABASES["default"]["OPTIONS"] = {
        "pool": {"min_size": 1, "max_size": 16, "timeout": 10, "reconnect_timeout": 5},
        "connect_timeout": 5,
        # A frozen process must not keep its row locks for longer than it keeps its leases.
        "options": "-c idle_in_transaction_session_timeout=20s",
        **DATABASES["default"].get("OPTIONS", {}),
    }
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "controlplane.accounts",
    "controlplane.clusters",
    "controlplane.store",
    "controlplane.engine",
    "controlplane.stack",
    "controlplane.dashboard",
    "controlplane.dashboard.site.Config",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.postgres",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_ace",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "controlplane.middleware.refuse_unreadable_requests",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
ROOT_URLCONF = "controlplane.urls"
DATA_UPLOAD_MAX_MEMORY_SIZE = MAX_BODY_BYTES
# Cookies ignore ports, so the stock names would clash with other Django sites on localhost.
SESSION_COOKIE_NAME = "controlplane_session"
CSRF_COOKIE_NAME = "controlplane_csrf"
LOGIN_REDIRECT_URL = "admin:index"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # The wheel holds the templates inside the package, a checkout beside it.
        "DIRS": [(PACKAGE if (PACKAGE / "templates").is_dir() else PACKAGE.parent) / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

TIME_ZONE = "UTC"
USE_I18N = False

LOGGING = logs.configure(env.str("CONTROLPLANE_LOG_LEVEL", default="INFO").upper())
