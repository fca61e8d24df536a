"""Django's PostgreSQL backend, with our session settings and a check on pooled connections that costs no round trip."""

import select
from typing import Any, cast
from weakref import WeakKeyDictionary

from django.db.backends.postgresql import base

from controlplane.postgres import planning

# Set by statements, since PgBouncer refuses them as startup options.
_SESSION = {
    # A frozen process must not keep its row locks for longer than it keeps its leases.
    "idle_in_transaction_session_timeout": "20s",
    "jit": "off",
}
_planning: WeakKeyDictionary[Any, str] = WeakKeyDictionary()


class DatabaseWrapper(base.DatabaseWrapper):
    def _configure_connection(self, connection: Any) -> bool:
        """Once for each connection that the pool opens."""
        connection.execute("; ".join(f"SET {name} = '{value}'" for name, value in _SESSION.items()), prepare=False)
        super()._configure_connection(connection)  # type: ignore[misc]
        return True

    def init_connection_state(self) -> None:
        """Each time a connection is taken from the pool. No transaction is open, so no rollback undoes the setting."""
        super().init_connection_state()
        if _planning.get(self.connection) != (mode := planning.wanted()):
            with self.wrap_database_errors:
                self.connection.execute(mode, prepare=False)
            _planning[self.connection] = mode

    def _close(self) -> None:
        """The pool would go round all its connections. The last one used has its plans made and its caches warm."""
        super()._close()  # type: ignore[misc]
        if pool := cast(Any, self.pool):
            with pool._lock:
                pool._pool.rotate()

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        """Workers take a connection around each cluster request. An idle one has only a goodbye to read."""
        while True:
            connection = super().get_new_connection(conn_params)
            poller = select.poll()
            poller.register(connection.fileno(), select.POLLIN)
            if not (self.pool and poller.poll(0)):
                return connection
            connection.close()
            self.pool.putconn(connection)
