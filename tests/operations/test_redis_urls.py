import socket
import subprocess
from types import SimpleNamespace

import pytest
import redis

from controlplane.stack import certificates, tools
from controlplane.stack.home import Home, free_port, is_free
from controlplane.stack.supervisor import Service
from tests.support.processes import supervised
from tests.support.stack import COMMAND, clean_environment, run_command

# One message as our code sends it, and one as Celery's own workers and beat connect.
SEND = """
import os
os.environ["DJANGO_SETTINGS_MODULE"] = "controlplane.settings"
from controlplane.celery_app import app
from controlplane.queue import wakeups
wakeups.wake_reconcilers(1)
app.connection_for_read().ensure_connection(max_retries=1, interval_start=0).channel().client.rpush("celery's", 1)
"""


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    """A Redis and a sentinel for it, both behind TLS and a password. Redis also listens on a Unix socket."""
    home = Home(tmp_path_factory.mktemp("redis"))
    issued, port = certificates.issue(home, "redis"), free_port()
    tls = f"""
        bind 127.0.0.1
        port 0
        tls-cert-file {issued.certificate}
        tls-key-file {issued.key}
        tls-ca-cert-file {issued.authority}
        tls-auth-clients no
        tls-replication yes
    """
    server = home.write("redis.conf", f"{tls}\ntls-port {port}\nunixsocket socket\nrequirepass p@ss\nsave ''")
    monitor = f"sentinel monitor main 127.0.0.1 {port} 1\nsentinel auth-pass main p@ss"
    sentinel = home.write("sentinel.conf", f"{tls}\ntls-port {port + 1}\nrequirepass watchful\n{monitor}")
    program = tools.programs(tools.REDIS) / "redis-server"
    with (
        supervised(
            home.path,
            Service("redis", [program, server], lambda: not is_free(port)),
            Service("sentinel", [program, sentinel, "--sentinel"], lambda: not is_free(port + 1)),
        ),
        redis.Redis(unix_socket_path=str(home.path / "socket"), password="p@ss", db=3) as client,
    ):
        places = {"port": port, "sentinel": port + 1, "dead": free_port(), "ca": issued.authority, "folder": home.path}
        yield SimpleNamespace(client=client, places=places)


def send(broker, url, **variables):
    broker.client.flushall()
    environment = clean_environment(REDIS_URL=url.format(**broker.places), CONTROLPLANE_SECRET_KEY="x", **variables)
    result = subprocess.run([COMMAND[0], "-P", "-c", SEND], env=environment, capture_output=True, text=True, timeout=60)
    return [broker.client.zcard("controlplane:reconcile"), broker.client.llen("celery's")], result.stderr


@pytest.mark.parametrize(
    "url",
    [
        "rediss://:p%40ss@127.0.0.1:{port}/3?ssl_cert_reqs=CERT_REQUIRED&ssl_ca_certs={ca}",
        "rediss://:p%40ss@127.0.0.1:{port}?db=3&ssl_ca_certs={ca}\n",
        "redis+socket://:p%40ss@{folder}/socket?virtual_host=3",
        "sentinel://:p%40ss@127.0.0.1:{dead}/3;sentinel://:p%40ss@127.0.0.1:{sentinel}/3"
        "?master_name=main&sentinel_password=watchful&ssl_ca_certs={ca}",
    ],
)
def test_wake_ups_and_celery_reach_the_same_redis(broker, url):
    arrived, log = send(broker, url, CELERY_BROKER_URL=f"redis://127.0.0.1:{broker.places['dead']}")
    assert arrived == [1, 1], log


def test_nothing_is_sent_to_a_server_with_an_unknown_certificate(broker):
    arrived, log = send(broker, "rediss://:p%40ss@127.0.0.1:{port}/3")
    assert (arrived, "CERTIFICATE_VERIFY_FAILED" in log) == ([0, 0], True)


def test_a_url_that_cannot_work_stops_a_process_from_starting(servers):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"sentinel://:hunter2@127.0.0.1:{listener.getsockname()[1]}"
        refused = run_command("healthcheck", "worker", **servers.settings | {"REDIS_URL": url})
    assert refused.stderr.startswith("CommandError: REDIS_URL needs ?master_name=")


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("127.0.0.1:6379", "must start with"),
        ("amqp://:hunter2@127.0.0.1", "must start with"),
        ("redis://:hunter2/x@127.0.0.1/0", "percent-encode"),
        ("redis://:hunter2#x@127.0.0.1/0", "percent-encode"),
        ("redis://:1234?hunter2=x@127.0.0.1/0", "percent-encode"),
        ("redis://:hunter2@127.0.0.1/jobs", "number of a database"),
        ("rediss://:hunter2@127.0.0.1?ssl_cert_reqs=maybe", "ssl_cert_reqs"),
        ("rediss://:hunter2@127.0.0.1?ssl_ca_cert=ca.pem", "unknown option ssl_ca_cert"),
        ("rediss://:hunter2@127.0.0.1;redis://127.0.0.1", "same scheme"),
    ],
)
def test_a_mistake_in_the_url_is_named_without_the_password(url, words):
    from django.core.exceptions import ImproperlyConfigured

    from controlplane.redis_url import celery_settings

    with pytest.raises(ImproperlyConfigured, match=words) as refusal:
        celery_settings(url)
    assert "hunter2" not in str(refusal.value)
