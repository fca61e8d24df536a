"""Passwords, lock-outs and single sign-on."""

from datetime import timedelta
from ipaddress import ip_network

from controlplane.settings.environment import env

# gunicorn reads the same variable, for X-Forwarded-Proto.
_PROXIES = [entry.strip() for entry in env.list("FORWARDED_ALLOW_IPS", default=["127.0.0.1", "::1"])]
TRUSTS_ANY_PEER = "*" in _PROXIES
TRUSTED_PROXIES = [ip_network(entry) for entry in _PROXIES if entry not in ("*", "")]

AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AXES_CLIENT_IP_CALLABLE = "controlplane.accounts.lockouts.origin"
AXES_FAILURE_LIMIT = "controlplane.accounts.lockouts.failure_limit"
AXES_COOLOFF_TIME = timedelta(minutes=10)
AXES_LOCKOUT_CALLABLE = "controlplane.dashboard.errors.locked_out"
# An office shares one address, so a lock on the address alone would shut everyone out.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_ENABLE_ADMIN = AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]

OIDC_ISSUER: str = env.str("CONTROLPLANE_OIDC_ISSUER", default="")
OIDC_GROUPS_CLAIM: str = env.str("CONTROLPLANE_OIDC_GROUPS_CLAIM", default="groups")
OIDC_GROUPS: dict[str, str] = {
    theirs.strip(): ours.strip() for theirs, ours in env.dict("CONTROLPLANE_OIDC_GROUPS", default={}).items()
}
OIDC_GROUPS_DAYS: float = env.float("CONTROLPLANE_OIDC_GROUPS_DAYS", default=7)
OIDC_DOMAINS: list[str] = [name.strip(" @").lower() for name in env.list("CONTROLPLANE_OIDC_DOMAINS", default=[])]
SIGN_IN_APPS = ["axes"]
SIGN_IN_MIDDLEWARE = ["axes.middleware.AxesMiddleware"]
if OIDC_ISSUER:
    SIGN_IN_APPS += [
        f"allauth{part}" for part in ("", ".account", ".socialaccount", ".socialaccount.providers.openid_connect")
    ]
    SIGN_IN_MIDDLEWARE.append("allauth.account.middleware.AccountMiddleware")
    SOCIALACCOUNT_ADAPTER = "controlplane.accounts.oidc.Adapter"
    SOCIALACCOUNT_ONLY = True
    ACCOUNT_EMAIL_VERIFICATION = "none"
    ACCOUNT_UNIQUE_EMAIL = False
    _CLIENT = {
        "provider_id": "sso",
        "name": "single sign-on",
        "client_id": env.str("CONTROLPLANE_OIDC_CLIENT_ID"),
        "secret": env.str("CONTROLPLANE_OIDC_CLIENT_SECRET"),
        "settings": {"server_url": OIDC_ISSUER},
    }
    _SCOPES = env.list("CONTROLPLANE_OIDC_SCOPES", default=["openid", "profile", "email"])
    SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [_CLIENT], "SCOPE": _SCOPES, "OAUTH_PKCE_ENABLED": True}}
