"""The HTTP side of the scripted model."""

import json
import re
import selectors
import socket
import threading
import traceback
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from urllib.parse import unquote, urlsplit
from uuid import uuid4

from tests.support.model_server import chat, converse, messages, responses
from tests.support.model_server.answers import Answer, fail, say
from tests.support.model_server.request import Request

# By the path after the server's base. The clouds name the model there.
PROTOCOLS = {
    r"(/endpoints/openapi)?/chat/completions": chat,
    r"/responses": responses,
    r"/messages": messages,
    r"/publishers/anthropic/models/(?P<model>.+):streamRawPredict": messages,
    r"/model/(?P<model>.+)/converse(?P<stream>-stream)?": converse,
}


class ModelServer(ThreadingHTTPServer):
    """Serves on loopback inside a `with` block. `respond` is called on one thread per connection."""

    request_queue_size = 1024

    def __init__(self, respond=lambda request: say("OK"), *, port=0, base="/v1"):
        super().__init__(("127.0.0.1", port), _Handler)
        self.base = base
        self.url = f"http://127.0.0.1:{self.server_port}{base}"
        self.respond = respond
        self.models = ["scripted"]  # or an Answer, to make the listing fail
        self.loaded = []  # as Ollama lists them
        self.requests = []
        self.issued_ids = set()  # a model takes back the call ids that it gave, however odd
        self.connections = set()
        self._closing = False
        self._accepting = threading.Thread(target=self._accept, daemon=True)

    def __enter__(self):
        self._accepting.start()
        return self

    def __exit__(self, *exception):
        self._closing = True
        socket.create_connection(self.server_address).close()  # wakes the accepting thread at once
        self._accepting.join()
        self.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        while not self._closing:
            self.handle_request()

    def process_request(self, connection, address):
        self.connections.add(connection)
        super().process_request(connection, address)

    def shutdown_request(self, connection):
        self.connections.discard(connection)
        super().shutdown_request(connection)


def _server_sent(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        models = self.server.models
        if isinstance(models, Answer):
            self._send(models)
            return
        if self.path == "/api/ps":
            self._send(Answer(body=json.dumps({"models": self.server.loaded}).encode()))
            return
        listings = {
            "/models": {"object": "list", "has_more": False, "data": [{"id": name} for name in models]},
            "/endpoints": {},
            "/foundation-models": {"modelSummaries": [{"modelId": name} for name in models]},
            "/inference-profiles": {"inferenceProfileSummaries": [{"inferenceProfileId": f"us.{n}"} for n in models]},
        }
        found = [each for path, each in listings.items() if self.server.base + path == urlsplit(self.path).path]
        self._send(Answer(body=json.dumps(found[0]).encode()) if found else fail(404))

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        content = self.rfile.read(length)
        if len(content) < length:
            raise ConnectionAbortedError
        url = urlsplit(self.path)
        if url.path == f"{self.server.base}/token":  # Google's, for a service account
            self._send(Answer(body=b'{"access_token": "issued", "expires_in": 3600}'))
            return
        for pattern, protocol in PROTOCOLS.items():  # noqa: B007
            if route := re.fullmatch(re.escape(self.server.base) + pattern, unquote(url.path)):
                break
        else:
            self._send(fail(404))
            return
        body = json.loads(content) | route.groupdict()
        request = Request(url.path, self.headers, body, list(protocol.turns(body)), protocol.schemas(body), url.query)
        self.server.requests.append(request)
        answer = self._answer(request)
        if self._closed_within(answer.delay):
            request.abandoned.set()
        if request.abandoned.is_set() or answer.dropped:
            self.close_connection = True
        elif answer.body is not None:
            self._send(answer)
        elif body.get("stream") if answer.streams is None else answer.streams:
            events = islice(protocol.events(answer, request.model), answer.events)
            self._stream(map(converse.frame if protocol is converse else _server_sent, events), answer.pace)
        else:
            self._send(replace(answer, body=json.dumps(protocol.whole(answer, request.model)).encode()))

    def _answer(self, request):
        if fault := request.fault(self.server.issued_ids):
            return fail(400, fault)
        try:
            answer = self.server.respond(request)
            calls = [replace(call, id=f"call_{uuid4().hex}") if call.id is None else call for call in answer.calls]
        except Exception as error:
            # A 400 is not retried, so a broken script fails its test at once and by name.
            traceback.print_exc()
            return fail(400, f"The script raised {error!r}")
        self.server.issued_ids.update((request.model, call.id) for call in answer.calls if call.id)
        return replace(answer, calls=tuple(calls))

    def _closed_within(self, seconds):
        if not seconds:
            return False
        with selectors.DefaultSelector() as selector:
            selector.register(self.connection, selectors.EVENT_READ)
            return bool(selector.select(None if seconds == float("inf") else seconds))

    def _send(self, answer):
        self._begin(
            answer.status, {"Content-Type": "application/json", "Content-Length": len(answer.body)} | answer.headers
        )
        self.wfile.write(answer.body)

    def _stream(self, events, pace):
        self._begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for data in events:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
            if self._closed_within(pace):
                raise ConnectionAbortedError
        self.wfile.write(b"0\r\n\r\n")

    def _begin(self, status, headers):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
