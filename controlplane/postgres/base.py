"""Django's PostgreSQL backend, with a check on pooled connections that costs no round trip."""

import select
from typing import Any

from django.db.backends.postgresql import base


class DatabaseWrapper(base.DatabaseWrapper):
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
