"""Commit statuses on GitHub and GitLab."""

import re
from contextlib import suppress
from urllib.parse import quote

import orjson

from controlplane.clusters.models import FLEET
from controlplane.notifications.messages import FAILURES, SUCCESSES, Event, Message, shortened
from controlplane.notifications.models import Notifier
from controlplane.notifications.senders import web
from controlplane.notifications.senders.errors import ABOUT_THE_MESSAGE
from controlplane.sources.urls import locate

GITHUB = "GitHub"
# GitHub's word and GitLab's.
_STATES = {
    **dict.fromkeys(FAILURES, ("failure", "failed")),
    **dict.fromkeys(SUCCESSES, ("success", "success")),
    Event.PROGRESSING: ("pending", "running"),
    Event.SUPERSEDED: ("error", "canceled"),
}
# A token may reach one repository and not the next.
_FINAL = (*ABOUT_THE_MESSAGE, 403, 404)
_HOSTED = r"(?<=://)(?:api\.)?(github\.com|[\w-]+\.ghe\.com)$"
# GitHub refuses a longer description, and one with a character of four bytes.
_LONGEST_DESCRIPTION = 140
_WIDE = re.compile("[\U00010000-\U0010ffff]")


def site_of(url: str) -> str:
    """People give the address of the forge or of its API."""
    return re.sub(_HOSTED, r"\1", re.sub(r"(/api(/v[34])?)?/*$", "", url, count=1))


def _api_of(notifier: Notifier) -> str:
    site = notifier.receiver
    if notifier.commit_status != GITHUB:
        return f"{site}/api/v4"
    return re.sub(_HOSTED, r"api.\1", site) if re.search(_HOSTED, site) else f"{site}/api/v3"


def project_url(notifier: Notifier, repository: str) -> str | None:
    """In the forge's API. None for a repository on another server."""
    with suppress(ValueError):
        site, found = locate(notifier.receiver), locate(repository)
        if found.host.removeprefix("ssh.") == site.host:
            path, is_github = found.path.removeprefix(f"{site.path}/"), notifier.commit_status == GITHUB
            return _api_of(notifier) + (f"/repos/{quote(path)}" if is_github else f"/projects/{quote(path, safe='')}")
    return None


def is_about_a_commit(notifier: Notifier, message: Message) -> bool:
    return bool(message.commit and message.event in _STATES and project_url(notifier, message.repository or ""))


def send(notifier: Notifier, message: Message) -> None:
    api, is_github = _api_of(notifier), notifier.commit_status == GITHUB
    headers = {"Authorization": f"Bearer {notifier.secrets.secret}"}
    if message.event == Event.TEST:
        return web.request(notifier, f"{api}/" if is_github else f"{api}/user", headers, None)
    subject, project = message.subject, project_url(notifier, message.repository or "")
    names = ["controlplane", subject.cluster.replace(FLEET, "fleet"), subject.namespace, subject.name]
    status = {
        "state": _STATES[message.event][not is_github],
        "context" if is_github else "name": "/".join(filter(None, names))[:255],
        "description": shortened(_WIDE.sub("?", message.why or message.title), _LONGEST_DESCRIPTION),
        "target_url": subject.page,
    }
    return web.request(notifier, f"{project}/statuses/{message.commit}", headers, orjson.dumps(status), _FINAL)
