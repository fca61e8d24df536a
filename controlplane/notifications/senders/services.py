"""Chat, mail and paging, through Apprise in a process of its own."""

import os
import re

from controlplane.coprocess import Coprocess
from controlplane.documents.values import Object
from controlplane.notifications.messages import FAILURES, SUCCESSES, Message
from controlplane.notifications.models import Notifier
from controlplane.notifications.senders.errors import UndeliveredError, for_status

SECONDS = 20
# Nothing else of ours: some services take credentials from the environment.
_PASSED_ON = re.compile(r"PYTHON.*|LD_LIBRARY_PATH|SSL_CERT_.*|REQUESTS_CA_BUNDLE|(?i:(https?|no)_proxy)")
# Several services ring everyone for a word that starts with @.
_MENTION = re.compile(r"(?<!\w)@")


class Services(Coprocess):
    def __init__(self) -> None:
        environment = {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}
        module = "controlplane.notifications.senders.services_process"
        super().__init__("-m", module, str(SECONDS), environment=environment | {"NETRC": os.devnull})

    def name_of(self, url: str, is_trusted: bool) -> str:
        """The service's. Raises UndeliveredError for a URL that cannot be used."""
        return self._answer({"url": url, "isTrusted": is_trusted})

    def send(self, notifier: Notifier, message: Message) -> None:
        tone = "failure" if message.event in FAILURES else "success" if message.event in SUCCESSES else "warning"
        words = {"title": message.title, "body": _MENTION.sub("@\u200b", message.text), "notify_type": tone}
        self._answer({"url": notifier.secrets.url, "isTrusted": notifier.is_trusted, "words": words})

    def _answer(self, request: Object) -> str:
        answer = self.ask(request) or {"problem": f"The service did not answer within {SECONDS} s."}
        if "status" in answer:
            raise for_status(answer["service"], answer["status"], answer["retryAfter"])
        if "problem" in answer:
            raise UndeliveredError(answer["problem"])
        return str(answer["service"])
