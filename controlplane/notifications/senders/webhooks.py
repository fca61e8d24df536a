"""JSON, signed as Standard Webhooks describe."""

import base64
import re
import secrets
from contextlib import suppress

import orjson
from django.utils import timezone
from standardwebhooks import Webhook

from controlplane.notifications.messages import Message
from controlplane.notifications.models import Notifier
from controlplane.notifications.senders import web

_PREFIX = "whsec_"
# These would refuse our JSON, and Apprise knows their addresses.
_CHAT = r"hooks\.slack\.com|discord(app)?\.com|chat\.googleapis\.com|[\w.-]+\.api\.powerplatform\.com"


def takes(url: str) -> bool:
    return bool(re.match(rf"https?://(?!({_CHAT})(:443)?/)", url, re.IGNORECASE))


def new_key() -> str:
    return _PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def is_key(text: str) -> bool:
    with suppress(ValueError):
        return len(base64.b64decode(text.removeprefix(_PREFIX), validate=True)) >= 24
    return False


def send(notifier: Notifier, message: Message, name: str) -> None:
    stored, body, now = notifier.secrets, orjson.dumps(message.payload()), timezone.now()
    signature = Webhook(stored.secret).sign(name, now, body)
    headers = {"webhook-id": name, "webhook-timestamp": str(int(now.timestamp())), "webhook-signature": signature}
    web.request(notifier, stored.url, headers, body)
