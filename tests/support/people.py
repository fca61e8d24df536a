import json

from django.contrib.auth.models import User
from django.test import Client

from controlplane.administration import grants, tokens
from controlplane.store.revisions import OPERATOR


def token_for(user, **limits):
    return tokens.issue(OPERATOR, user, tokens.TokenSpec(name="test", **limits))[1]


def person(name, role=None, **scope):
    user = User.objects.create_user(name)
    if role:
        grants.give(OPERATOR, grants.GrantSpec(user=name, role=role, **scope))
    return user


def api_as(user, **limits):
    """Calls the REST API with a fresh token, or none. A body that is not text is sent as JSON."""
    client = Client(
        headers={"host": "localhost"} | ({"authorization": f"Bearer {token_for(user, **limits)}"} if user else {})
    )

    def call(method, path, body="", content_type="application/json", **options):
        data = body if isinstance(body, str | bytes) else json.dumps(body)
        return client.generic(method, path, data, content_type, **options)

    return call


def browser_as(user):
    client = Client(headers={"host": "localhost"})
    if user:
        client.force_login(user)
    return client
