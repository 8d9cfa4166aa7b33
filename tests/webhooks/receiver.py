import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Received:
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Receiver:
    """A real HTTP server. `answers` are used up in turn, as (status, headers, body); after them it answers 204."""

    def __init__(self):
        self.requests, self.answers = [], []
        self.arrived, self.may_answer = threading.Event(), threading.Event()
        self.may_answer.set()
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.receiver = self
        self.server.handle_error = lambda *request: None  # a sender that has given up closes the connection
        self.url = f"http://127.0.0.1:{self.server.server_port}/services/T000/unguessable"
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()

    @property
    def types(self):
        return [request.json["type"] for request in self.requests]

    def stop(self):
        self.may_answer.set()
        self.server.shutdown()
        self.server.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server.receiver
        body = self.rfile.read(int(self.headers["content-length"]))
        receiver.requests.append(Received(self.path, dict(self.headers), body))
        status, headers, answer = receiver.answers.pop(0) if receiver.answers else (204, {}, b"")
        receiver.arrived.set()
        receiver.may_answer.wait(20)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *line):
        pass
