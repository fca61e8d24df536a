"""The embedded PostgreSQL and Redis. Both ask for a password, since loopback is open to every local user."""

import os
import shutil
import signal
from pathlib import Path

import psycopg
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from controlplane.stack import tools
from controlplane.stack.accounts import postgres_account
from controlplane.stack.home import LOOPBACK, Home
from controlplane.stack.supervisor import Service, Supervisor


def postgres_url(home: Home) -> str:
    return f"postgres://controlplane:{home.password('postgres')}@{LOOPBACK}:{home.port('postgres')}/postgres"


def redis_url(home: Home) -> str:
    return f"redis://:{home.password('redis')}@{LOOPBACK}:{home.port('redis')}/0"


def postgres_service(home: Home, supervisor: Supervisor) -> Service:
    programs, account, folder = tools.programs(tools.POSTGRES), postgres_account(), home.path / "postgres"
    if not folder.exists():
        _initialise(home, supervisor, programs).rename(folder)
    options = {
        "listen_addresses": LOOPBACK,
        "port": home.port("postgres"),
        "unix_socket_directories": "",
        # Failed statements hold users' data.
        "log_min_error_statement": "panic",
        "log_error_verbosity": "terse",
        "log_checkpoints": "off",
    }

    def is_ready() -> bool:
        try:
            psycopg.connect(postgres_url(home), connect_timeout=2).close()
        except psycopg.OperationalError:
            return False
        return True

    return Service(
        "postgres",
        [
            programs / "postgres",
            "-D",
            _reachable(folder / "data"),
            *(f"--{k}={v}" for k, v in options.items()),
        ],
        is_ready,
        environment={"LC_ALL": "C"},
        directory=folder / "data",
        account=account,
        stop_signal=signal.SIGINT,
        stop_seconds=30,
    )


def _reachable(working_directory: Path) -> Path:
    """A path to a process's working directory that needs no access to the private folders above it."""
    return Path("/proc/self/cwd") if postgres_account() else working_directory


def _initialise(home: Home, supervisor: Supervisor, programs: Path) -> Path:
    """In a draft folder, so that an interrupted first run leaves nothing half made."""
    shutil.rmtree(home.path / "postgres-draft", ignore_errors=True)
    password = home.write("postgres-draft/password", home.password("postgres"))
    data, account = home.folder("postgres-draft/data"), postgres_account()
    if account:
        for path in (data.parent, data, password):
            os.chown(path, account.pw_uid, account.pw_gid)
    options = ["--username=controlplane", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
    # The built-in locale lets searches ignore case in any alphabet.
    options += ["--locale-provider=builtin", "--builtin-locale=C.UTF-8"]
    command: list[str | Path] = [programs / "initdb", "-D", _reachable(data), "--pwfile=../password"]
    supervisor.run(Service("initdb", [*command, *options], directory=data, account=account))
    password.unlink()
    return data.parent


def redis_service(home: Home) -> Service:
    lines = [
        f"bind {LOOPBACK}",
        f"port {home.port('redis')}",
        f"requirepass {home.password('redis')}",
        "maxmemory-policy noeviction",
        # It holds only wake-ups.
        'save ""',
    ]
    configuration = home.write("secrets/redis.conf", "\n".join(lines) + "\n")

    def is_ready() -> bool:
        try:
            with redis.Redis.from_url(redis_url(home), socket_timeout=2, retry=Retry(NoBackoff(), 0)) as client:
                return bool(client.ping())
        except redis.RedisError:
            return False

    return Service("redis", [tools.programs(tools.REDIS) / "redis-server", configuration], is_ready)
