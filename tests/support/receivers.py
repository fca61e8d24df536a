"""Receivers of notifications, on loopback."""

import email
import email.policy
import json
import socketserver
import threading

from benchmarks.loopback import Reply, Server


class Receiver(Server):
    """`taken` holds the requests that it answered with success."""

    def __init__(self, **options):
        self.taken = []
        super().__init__(**options)
        self.url = f"{self.origin}/hooks/the-secret-path"

    def answer(self, request):
        self.taken.append(request)
        return Reply(200)

    @property
    def bodies(self):
        return [json.loads(request.body) for request in self.taken]

    def told(self):
        return [(body["type"], body["data"]["subject"]["name"]) for body in self.bodies]


class _Smtp(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                text = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.mails.append(email.message_from_bytes(text, policy=email.policy.default))
            self.wfile.write(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"250 ok\r\n")


class MailServer(socketserver.ThreadingTCPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Smtp)
        self.mails, self.port = [], self.server_address[1]
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
