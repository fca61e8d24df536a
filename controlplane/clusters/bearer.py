"""The current bearer token: stored, read from a file, or printed by a cloud's exec plugin."""

import base64
import math
import os
import re
import subprocess
import threading
import time
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

import orjson

from controlplane.clusters.endpoint import Endpoint
from controlplane.clusters.errors import Unreachable
from controlplane.documents.values import Object, canonical, dig, storable

PLUGIN_SECONDS = 20
REFRESH_SECONDS = 60
# A refused token is fetched anew, but not for each of many requests.
RETRY_SECONDS = 2
_OUR_VARIABLES = ("CONTROLPLANE_", "DATABASE_URL", "REDIS_URL", "POSTGRES_", "REDIS_")


def is_token(text: str) -> bool:
    return re.fullmatch(r"[!-~]*", text) is not None


class Bearer:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._lock = threading.Lock()
        self._token, self._problem, self._good_until = "", "", 0.0

    def at_hand(self) -> str | None:
        """The token, unless getting it means a wait."""
        credentials = self._endpoint.credentials
        if not (credentials.plugin or credentials.token_file):
            return credentials.token
        is_good = time.time() < self._good_until and not (self._lock.locked() or self._problem)
        return self._token if is_good else None

    def token(self) -> str:
        if (token := self.at_hand()) is not None:
            return token
        with self._lock:
            if time.time() >= self._good_until:
                self._refresh()
            if self._problem:
                raise Unreachable(self._problem, "Unauthorized")
            return self._token

    def was_refused(self) -> None:
        self._good_until = min(self._good_until, time.time() + RETRY_SECONDS)

    def _refresh(self) -> None:
        credentials = self._endpoint.credentials
        try:
            if credentials.plugin:
                self._token, self._good_until = self._run(credentials.plugin)
            else:
                self._token = Path(credentials.token_file).read_text().strip()
                self._good_until = time.time() + REFRESH_SECONDS
            if not (self._token and is_token(self._token)):
                raise ValueError("it gave no token")
            self._problem = ""
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            why = f"no answer in {PLUGIN_SECONDS} s" if isinstance(error, subprocess.TimeoutExpired) else error
            self._problem = storable(f"the {credentials.description} failed: {why}")
            self._good_until = time.time() + RETRY_SECONDS

    def _run(self, plugin: Object) -> tuple[str, float]:
        authority = base64.b64encode(self._endpoint.certificate_authority.encode()).decode()
        cluster = {"server": self._endpoint.server, "certificate-authority-data": authority}
        request = {
            "apiVersion": plugin["apiVersion"],
            "kind": "ExecCredential",
            "spec": {"interactive": False, "cluster": cluster},
        }
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_OUR_VARIABLES)}
        result = subprocess.run(
            plugin["command"],
            env=inherited | plugin["env"] | {"KUBERNETES_EXEC_INFO": orjson.dumps(request).decode()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=PLUGIN_SECONDS,
            check=False,
        )
        if result.returncode:
            last_words = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise ValueError(f"exit code {result.returncode}: {last_words[:200]}")
        answer = orjson.loads(result.stdout)
        expiry = dig(answer, "status", "expirationTimestamp")
        left = datetime.fromisoformat(str(expiry)).timestamp() - time.time() if expiry else math.inf
        # Some plugins hand out a cached token until shortly before its end.
        seconds = max(left - REFRESH_SECONDS, left / 2, RETRY_SECONDS)
        token = str(dig(answer, "status", "token") or "")
        if not token and dig(answer, "status", "clientCertificateData"):
            raise ValueError("it gave a client certificate, and only plugins that print a token are supported")
        return token, time.time() + seconds


_shared: dict[bytes, Bearer] = {}


def bearer_for(endpoint: Endpoint) -> Bearer:
    """One for all of this process's clients of a cluster, so that its plugin runs once for them."""
    if not endpoint.credentials.plugin:
        return Bearer(endpoint)
    return _shared.setdefault(canonical(asdict(endpoint)), Bearer(endpoint))
