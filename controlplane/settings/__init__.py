"""Django settings, all read from the environment. docs/operations.md lists the variables."""

import secrets
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import django_stubs_ext

from controlplane import logs
from controlplane.documents.limits import MAX_BODY_BYTES
from controlplane.settings.environment import env
from controlplane.settings.sign_in import *  # noqa: F403
from controlplane.settings.sign_in import SIGN_IN_APPS, SIGN_IN_MIDDLEWARE

django_stubs_ext.monkeypatch()

PACKAGE = Path(__file__).parents[1]
# The wheel holds the templates and examples inside the package, a checkout beside it.
ASSETS = PACKAGE if (PACKAGE / "templates").is_dir() else PACKAGE.parent

HAS_SECRET_KEY = bool(env.str("CONTROLPLANE_SECRET_KEY", default=""))
# Commands that serve refuse to start without a lasting key; the others need none.
SECRET_KEY = env.str("CONTROLPLANE_SECRET_KEY", default="") or secrets.token_hex(32)
ENCRYPTION_KEYS: list[str] = env.list("CONTROLPLANE_ENCRYPTION_KEYS", default=[])

URL: str = env.str("CONTROLPLANE_URL", default="").rstrip("/")
CA_FILE: str = env.str("CONTROLPLANE_CA_FILE", default="")
_HOST, _LOOPBACK = urlsplit(URL).hostname, ["localhost", "127.0.0.1", "[::1]"]
ALLOWED_HOSTS = [*env.list("CONTROLPLANE_ALLOWED_HOSTS", default=_LOOPBACK), *filter(None, [_HOST])]
CSRF_TRUSTED_ORIGINS = [URL] if URL else []
# Plain HTTP is for an installation that calls itself by a loopback address.
SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _HOST not in _LOOPBACK
SECURE_HSTS_SECONDS = 365 * 86400 if SECURE_SSL_REDIRECT else 0
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
SESSION_COOKIE_AGE = 12 * 3600

REDIS_URL: str = env.str("REDIS_URL", default="")

RETENTION_DAYS: float = env.float("CONTROLPLANE_RETENTION_DAYS", default=30)
RESYNC_SECONDS: float = env.float("CONTROLPLANE_RESYNC_SECONDS", default=600)
DEEP_RESYNC_SECONDS: float = env.float("CONTROLPLANE_DEEP_RESYNC_SECONDS", default=10 * 3600)
# How long a pass may wait on one hook or object.
PASS_DEADLINE_SECONDS: float = env.float("CONTROLPLANE_PASS_DEADLINE_SECONDS", default=300)
# The server is asked to end each watch this soon, so longer silence means a dead connection.
WATCH_SECONDS: int = env.int("CONTROLPLANE_WATCH_SECONDS", default=15)

_USER_CACHE = env.str("XDG_CACHE_HOME", default="") or "~/.cache"
# What was fetched for sources, and scratch folders.
CACHE_DIR: str = env.str("CONTROLPLANE_CACHE_DIR", default="") or f"{_USER_CACHE}/controlplane/sources"
# Where the programs that sources need are installed on first need. Without it they come from PATH.
PROGRAMS_DIR: str = env.str("CONTROLPLANE_PROGRAMS_DIR", default="")
ALLOW_UNCONFINED: bool = env.bool("CONTROLPLANE_ALLOW_UNCONFINED", default=False)
PROGRAM_MEMORY_MIB: int = env.int("CONTROLPLANE_PROGRAM_MEMORY_MIB", default=1024)

DATABASES: dict[str, dict[str, Any]] = {}
if env.str("DATABASE_URL", default=""):
    DATABASES["default"] = env.db_url("DATABASE_URL") | {"ENGINE": "controlplane.postgres"}
    DATABASES["default"]["OPTIONS"] = {
        "pool": {"min_size": 1, "max_size": 16, "timeout": 10, "reconnect_timeout": 5},
        "connect_timeout": 5,
        "prepare_threshold": 1,
        # Lost packets end a connection after 10 s, whether it is sending, waiting for an answer or idle.
        "tcp_user_timeout": 10_000,
        "keepalives_idle": 4,
        "keepalives_interval": 2,
        "keepalives_count": 3,
        **DATABASES["default"].get("OPTIONS", {}),
    }
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "controlplane.accounts",
    "controlplane.clusters",
    "controlplane.store",
    "controlplane.repositories",
    "controlplane.engine",
    "controlplane.notifications",
    "controlplane.administration",
    "controlplane.stack",
    "controlplane.importing",
    "controlplane.dashboard",
    "controlplane.dashboard.config.Admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.postgres",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    *SIGN_IN_APPS,
    "django_ace",
    "drf_spectacular_sidecar",
]
MIDDLEWARE = [
    "controlplane.probes.answer_probes",
    "controlplane.postgres.planning.reuse_plans_for_writes",
    "django.middleware.security.SecurityMiddleware",
    "controlplane.middleware.set_content_security_policy",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "controlplane.middleware.refuse_unreadable_requests",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    *SIGN_IN_MIDDLEWARE,
]
ROOT_URLCONF = "controlplane.urls"
DATA_UPLOAD_MAX_MEMORY_SIZE = MAX_BODY_BYTES
# Cookies ignore ports, so the stock names would clash with other Django sites on localhost.
SESSION_COOKIE_NAME = "controlplane_session"
CSRF_COOKIE_NAME = "controlplane_csrf"
CSRF_FAILURE_VIEW = "controlplane.dashboard.errors.stale_form"
LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS / "templates"],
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

LOGGING = logs.configure(
    env.str("CONTROLPLANE_LOG_LEVEL", default="INFO").upper(), env.str("CONTROLPLANE_LOG_FORMAT", default="text")
)
