"""A resource's life, from its creation to its deletion, through each way in."""

import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

import orjson
import requests

from benchmarks.speed.subjects import Pushed

# The way in, the feature, and the call. The clock runs only for the call, after its input has been prepared.
Features = Iterator[tuple[str, str, Callable[[], object]]]


def _request(subject: Pushed, method: str, path: str, expected: int = 0, **body: object) -> requests.Response:
    lab = subject.lab
    response = lab.session.request(method, lab.url + path, allow_redirects=False, **body)  # type: ignore[arg-type]
    assert response.status_code in ([expected] if expected else [200, 201]), (path, response.text[-4000:])
    return response


def _run(subject: Pushed, *command: str | Path, code: int = 0) -> None:
    context = [f"--kubeconfig={subject.lab.stack.home.path / 'kubeconfig'}", f"--context={subject.context}"]
    done = subprocess.run([*command, *context], capture_output=True, check=False)
    assert done.returncode == code, (command, done.stdout[-2000:], done.stderr[-2000:])


def _file(subject: Pushed) -> Path:
    return subject.lab.stack.home.write("resource.yaml", subject.edited())


def rest(subject: Pushed) -> Features:
    def post(path: str, body: bytes = b"{}") -> Callable[[], object]:
        return partial(_request, subject, "POST", path, data=body)

    yield "REST", "create", post(f"{subject.place}/apply", subject.edited(is_gated=True).encode())
    subject.until_ready()
    edited = subject.edited(is_gated=True).encode()
    yield "REST", "plan", post(f"{subject.place}/plan", edited)
    yield "REST", "edit", post(f"{subject.place}/apply", edited)
    if subject.until_ready_or_gated():
        yield "REST", "approve", post(f"{subject.path}/approve", orjson.dumps(subject.approval()))
    yield "REST", "no change", post(f"{subject.place}/apply", edited)
    paths = {"list": subject.collection, "read": subject.path, "history": f"{subject.path}/revisions"}
    for feature, path in paths.items():
        yield "REST", feature, partial(_request, subject, "GET", path)
    yield "REST", "rollback", post(f"{subject.path}/rollback", orjson.dumps({"revision": subject.first_revision()}))
    yield "REST", "delete", partial(_request, subject, "DELETE", subject.path)


def kubectl(subject: Pushed) -> Features:
    home = subject.lab.stack.home.path
    run = partial(_run, subject, home / "bin/kubectl", f"--cache-dir={home / 'kubectl'}")
    yield "kubectl", "create", partial(run, "apply", "-f", _file(subject))
    subject.until_ready()
    edited = _file(subject)
    yield "kubectl", "plan", partial(run, "diff", "-f", edited, code=1)
    for feature in ("edit", "no change"):
        yield "kubectl", feature, partial(run, "apply", "-f", edited)
    yield "kubectl", "list", partial(run, "get", subject.plural)
    yield "kubectl", "read", partial(run, "get", subject.plural, subject.name, "--output=yaml")
    yield "kubectl", "history", partial(run, "describe", subject.plural, subject.name)
    yield "kubectl --server-side", "edit", partial(run, "apply", "--server-side", "-f", _file(subject))
    yield "kubectl", "delete", partial(run, "delete", subject.plural, subject.name, "--wait=false")


def client(subject: Pushed) -> Features:
    """It cannot delete."""
    run = partial(_run, subject, sys.executable, "-P", "-m", "controlplane")
    yield "Client, until Ready", "create", partial(run, "deploy", "-f", _file(subject))
    edited = _file(subject)
    yield "Client, until Ready", "plan", partial(run, "plan", "-f", edited, code=2)
    for feature in ("edit", "no change"):
        yield "Client, until Ready", feature, partial(run, "deploy", "-f", edited)
    _request(subject, "DELETE", subject.path)


def dashboard(subject: Pushed) -> Features:
    """An action has a page, which is the editor or asks to confirm, and then a button."""
    get, csrf = partial(_request, subject, "GET"), subject.lab.session.cookies["controlplane_csrf"]

    def submit(path: str, text: str, button: str, **fields: object) -> None:
        """As the editor does, which has its text checked first."""
        fields |= {"mode": "yaml", "manifest": text, "csrfmiddlewaretoken": csrf}
        parts = {name: (None, str(value)) for name, value in fields.items()}
        _request(subject, "POST", path, files=parts | {"keep": (None, "check")})
        page = _request(subject, "POST", path, 302 if button == "save" else 200, files=parts | {button: (None, "")})
        assert button == "save" or b'name="save"' in page.content, page.text[-4000:]

    def confirm(feature: str, **details: object) -> Features:
        path, pages = f"{home}{feature}/?{urlencode(details)}", list[requests.Response]()
        yield "Dashboard, the page", feature, lambda: pages.append(get(path))
        [seen] = re.findall(r'name="seen" value="(.*?)"', pages[0].text)
        form = details | {"seen": seen, "csrfmiddlewaretoken": csrf}
        yield "Dashboard, its button", feature, partial(_request, subject, "POST", path, 302, data=form)

    add, text = f"/admin/resources/add/?kind={subject.kind}", subject.edited(is_gated=True)
    yield "Dashboard, the page", "create", partial(get, add)
    yield "Dashboard, its button", "create", partial(submit, add, text, "save", cluster="sandbox", revision=0)
    subject.until_ready()
    home = f"/admin/resources/{subject.stored('uid')}/"
    edit = partial(submit, f"{home}edit/", subject.edited(is_gated=True), revision=subject.stored("revision"))
    yield "Dashboard, the page", "edit", partial(get, f"{home}edit/")
    yield "Dashboard, its button", "plan", partial(edit, "plan")
    yield "Dashboard, its button", "edit", partial(edit, "save")
    if subject.until_ready_or_gated():
        yield from confirm("approve", **subject.approval())
    for feature, path in {"list": "/admin/resources/", "read": home, "history": f"{home}compare/"}.items():
        yield "Dashboard, the page", feature, partial(get, path)
    yield from confirm("rollback", revision=subject.first_revision())
    subject.until_ready()
    yield from confirm("delete")
