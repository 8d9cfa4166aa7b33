"""The one way out of a sandbox that has a list of hosts: an HTTP proxy on the background event loop."""

import asyncio
import ipaddress
import os
import socket
import ssl
import threading
from base64 import b64encode
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from http import HTTPStatus
from typing import Self
from urllib.parse import SplitResult, unquote, urlsplit

import h11
from requests.utils import get_environ_proxies, select_proxy

from cybernetics import background, network
from gate.sandbox.hosts import allows, entry_for, split_host

MAX_CONNECTIONS = 256  # further ones wait
MAX_HEAD_BYTES = 65_536
MAX_REFUSED = 20
IDLE_SECONDS = 300.0
CONNECT_SECONDS = 10.0  # for each address
CHUNK_BYTES = 65_536

NOT_LISTED = "is not among the hosts that this sandbox may reach"
PRIVATE = "is a private address, which only the server's operator can open, in CYBERNETICS_PRIVATE_HOSTS"

_DOCUMENTATION = [ipaddress.ip_network(block) for block in ("192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24")]
_NOT_PASSED_ON = (b"connection", b"keep-alive", b"upgrade", b"proxy-connection", b"proxy-authorization", b"host")

Headers = list[tuple[bytes, bytes]]


class Proxy:
    """Lets through `hosts`, or with `public` every public host. Leaving the context closes every socket."""

    def __init__(self, hosts: Iterable[str], public: bool = False) -> None:
        self.hosts = tuple(hosts)
        self.public = public
        self._refused: dict[str, str] = {}
        self._refusing = threading.Lock()
        self._tasks: dict[asyncio.Task[None], socket.socket] = {}
        self._places = asyncio.Semaphore(MAX_CONNECTIONS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        background.wait_for(self._stop())

    def serve(self, listener: socket.socket) -> None:
        """Takes over a listening socket, TCP or Unix, and returns at once."""

        async def start() -> None:
            self._own(asyncio.create_task(self._accept(listener)), listener)

        listener.setblocking(False)
        background.wait_for(start())

    def take_refused(self) -> dict[str, str]:
        """The hosts refused since the last call, as they would be listed, each with NOT_LISTED or PRIVATE."""
        with self._refusing:
            refused, self._refused = self._refused, {}
        return refused

    def _own(self, task: asyncio.Task[None], its_socket: socket.socket) -> None:
        self._tasks[task] = its_socket
        task.add_done_callback(lambda done: self._tasks.pop(done).close())

    async def _stop(self) -> None:
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)

    async def _accept(self, listener: socket.socket) -> None:
        while True:
            await self._places.acquire()
            try:
                connection, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:  # such as too many open files
                self._places.release()
                await asyncio.sleep(1)
            else:
                self._own(asyncio.create_task(self._attend(connection)), connection)

    async def _attend(self, connection: socket.socket) -> None:
        with suppress(OSError, EOFError, h11.ProtocolError), ExitStack() as closing:
            closing.callback(self._places.release)
            async with asyncio.timeout(IDLE_SECONDS) as idle:
                client = _Peer(*await asyncio.open_connection(sock=connection, limit=MAX_HEAD_BYTES), idle, closing)
                try:
                    await self._answer(client)
                except _Failure as failure:
                    await client.fail(failure)

    async def _answer(self, client: "_Peer") -> None:
        head = await client.head()
        host, port, url = _destination(head)
        addresses, upstream = await self._route(host, port, "http" if url else "https")
        if upstream:
            server = await _dial_upstream(client, upstream)
        else:
            server = await _dial(client, entry_for(host, port), addresses, port)
        if url:
            await _forward(client, server, head, url, upstream)
        else:
            await _tunnel(client, server, f"[{host}]:{port}" if ":" in host else f"{host}:{port}", upstream)

    async def _route(self, host: str, port: int, scheme: str) -> tuple[list[str], SplitResult | None]:
        """The checked addresses, and the machine's own proxy if the way leads through it."""
        # Before resolving, since a look-up alone can carry data out.
        if not self.public and not allows(self.hosts, host, port):
            raise self._refuse(host, port, NOT_LISTED)
        loop, pool = asyncio.get_running_loop(), _resolvers(os.getpid())
        found, upstream = await loop.run_in_executor(pool, lambda: (_resolve(host), _upstream(scheme, host, port)))
        addresses = [address for address in found if may_reach(host, address, port)]
        # An upstream proxy resolves again and may take any of them.
        if addresses != found and (upstream or not addresses):
            raise self._refuse(host, port, PRIVATE)
        # Behind an upstream proxy, a machine often resolves no outside name.
        if not addresses and not upstream:
            raise _Failure(HTTPStatus.BAD_GATEWAY, f"The name {host} could not be resolved.")
        return addresses, upstream

    def _refuse(self, host: str, port: int, reason: str) -> "_Failure":
        entry = entry_for(host, port)
        with self._refusing:
            if len(self._refused) < MAX_REFUSED:
                self._refused[entry] = reason
        return _Failure(HTTPStatus.FORBIDDEN, f"{entry} {reason}.")


def may_reach(host: str, address: str, port: int) -> bool:
    """Whether an allowed `host` may be reached at the `address` that it resolved to."""
    if network.is_public(address) or network.is_listed_private(host, port) or network.is_listed_private(address, port):
        return True
    # Transparent gateways answer names with these, and no network keeps its own services there.
    return host != address and any(ipaddress.ip_address(address) in block for block in _DOCUMENTATION)


class _Failure(Exception):
    """What the proxy answers in place of the host."""

    def __init__(self, status: HTTPStatus, text: str) -> None:
        super().__init__(text)
        self.status = status


@dataclass
class _Peer:
    """One end of an exchange. Both ends share the idle timer, and are closed together."""

    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    idle: asyncio.Timeout
    closing: ExitStack

    def __post_init__(self) -> None:
        self.writer.transport.set_write_buffer_limits(0)  # so nothing is left unsent at the abort
        self.closing.callback(self.writer.transport.abort)

    async def head(self) -> bytes:
        try:
            return await self.reader.readuntil(b"\r\n\r\n")
        except asyncio.LimitOverrunError:
            status = HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE
            raise _Failure(status, f"The headers are longer than {MAX_HEAD_BYTES:,} bytes.") from None

    async def read(self) -> bytes:
        return await self.reader.read(CHUNK_BYTES)

    async def write(self, data: bytes) -> None:
        self.writer.write(data)
        await self.writer.drain()
        if not self.idle.expired():
            self.idle.reschedule(asyncio.get_running_loop().time() + IDLE_SECONDS)

    async def fail(self, failure: _Failure) -> None:
        body = f"{failure}\n".encode()
        await self.write(
            f"HTTP/1.1 {failure.status.value} {failure.status.phrase}\r\nContent-Type: text/plain; charset=utf-8\r\n"
            f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode()
            + body
        )
        await self.finish()

    async def finish(self) -> None:
        """Closing with an upload unread would reset the connection, and the program would lose the answer."""
        self.writer.write_eof()
        async with asyncio.timeout(2):
            while await self.read():
                pass


def _destination(head: bytes) -> tuple[str, int, SplitResult | None]:
    """The host, the port, and the URL unless a tunnel is asked for."""
    with suppress(ValueError):
        method, target, _ = head.partition(b"\r\n")[0].decode("ascii").split(" ")
        url = None if method == "CONNECT" else urlsplit(target)
        host, port = split_host(url.netloc.rpartition("@")[2] if url else target)
        if method.upper() == "TRACE":  # an upstream proxy would echo its credentials
            raise _Failure(HTTPStatus.METHOD_NOT_ALLOWED, "TRACE is not passed on.")
        if "*" not in host and (url.scheme == "http" if url else port):
            return host, port or 80, url
    raise _Failure(HTTPStatus.BAD_REQUEST, "This is a proxy. Send it a whole http:// URL, or CONNECT host:port.")


@cache
def _resolvers(process: int) -> ThreadPoolExecutor:
    """Apart from the loop's own threads, so that a sandbox's slow look-ups hold up no model call."""
    return ThreadPoolExecutor(16, "resolver")


def _resolve(host: str) -> list[str]:
    try:
        return [str(entry[4][0]) for entry in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
    except OSError:
        return []


def _upstream(scheme: str, host: str, port: int) -> SplitResult | None:
    url = f"{scheme}://{entry_for(host, port)}"
    if not (address := select_proxy(url, get_environ_proxies(url))):
        return None
    with suppress(ValueError):
        upstream = urlsplit(address if "://" in address else f"http://{address}")
        if upstream.scheme in ("http", "https") and upstream.hostname and upstream.port != 0:
            return upstream
    raise _Failure(HTTPStatus.BAD_GATEWAY, "The server's own proxy setting is not an http:// or https:// URL.")


def _credentials(upstream: SplitResult | None) -> Headers:
    if not upstream or upstream.username is None:
        return []
    pair = f"{unquote(upstream.username)}:{unquote(upstream.password or '')}"
    return [(b"Proxy-Authorization", b"Basic " + b64encode(pair.encode()))]


async def _dial_upstream(client: _Peer, upstream: SplitResult) -> _Peer:
    tls = ssl.create_default_context() if upstream.scheme == "https" else None
    port = upstream.port or (443 if tls else 80)
    return await _dial(client, "The server's own proxy", [upstream.hostname or ""], port, tls)


async def _dial(client: _Peer, name: str, addresses: list[str], port: int, tls: ssl.SSLContext | None = None) -> _Peer:
    for address in addresses:
        with suppress(OSError):
            async with asyncio.timeout(CONNECT_SECONDS):
                reader, writer = await asyncio.open_connection(address, port, ssl=tls, limit=MAX_HEAD_BYTES)
            return _Peer(reader, writer, client.idle, client.closing)
    raise _Failure(HTTPStatus.BAD_GATEWAY, f"{name} did not accept the connection.")


async def _tunnel(client: _Peer, server: _Peer, authority: str, upstream: SplitResult | None) -> None:
    if upstream:
        talk = h11.Connection(h11.CLIENT)
        headers = [(b"Host", authority.encode()), *_credentials(upstream)]
        await server.write(talk.send(h11.Request(method="CONNECT", target=authority, headers=headers)))
        status = (await server.head())[9:12].decode("latin-1")
        if not status.startswith("2"):
            raise _Failure(HTTPStatus.BAD_GATEWAY, f"The server's own proxy answered {status} for {authority}.")
    await client.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
    await asyncio.gather(_copy(client, server), _copy(server, client), return_exceptions=True)


async def _copy(source: _Peer, target: _Peer) -> None:
    with suppress(OSError):
        while data := await source.read():
            await target.write(data)
        if target.writer.can_write_eof():
            target.writer.write_eof()  # the other direction may have more to say
            return
    source.writer.transport.abort()
    target.writer.transport.abort()


async def _forward(client: _Peer, server: _Peer, head: bytes, url: SplitResult, upstream: SplitResult | None) -> None:
    """Passes on one request and its answer. Nothing that follows it on the connection goes anywhere."""
    inward, outward = h11.Connection(h11.SERVER), h11.Connection(h11.CLIENT, MAX_HEAD_BYTES)
    authority = url.netloc.rpartition("@")[2]
    target = (f"http://{authority}" if upstream else "") + (url.path or "/") + (f"?{url.query}" if url.query else "")
    inward.receive_data(head)
    try:
        request = inward.next_event()
        assert isinstance(request, h11.Request)
        headers = [(b"Host", authority.encode()), *_passed_on(request), *_credentials(upstream)]
        await server.write(outward.send(h11.Request(method=request.method, target=target, headers=headers)))
    except h11.ProtocolError as error:
        raise _Failure(HTTPStatus.BAD_REQUEST, f"The request is not valid HTTP: {error}.") from None

    # Side by side, since a server may answer before the upload ends.
    upload = asyncio.create_task(_relay(client, inward, server, outward))
    try:
        await _relay(server, outward, client, inward)
    except (OSError, h11.ProtocolError):
        if inward.our_state is h11.SEND_RESPONSE:
            raise _Failure(HTTPStatus.BAD_GATEWAY, f"{authority} did not answer in HTTP.") from None
        raise
    finally:
        upload.cancel()
        await asyncio.gather(upload, return_exceptions=True)
    await client.finish()


async def _relay(source: _Peer, reading: h11.Connection, target: _Peer, writing: h11.Connection) -> None:
    while not isinstance(event := reading.next_event(), h11.EndOfMessage):
        if event is h11.NEED_DATA:
            reading.receive_data(await source.read())
        elif isinstance(event, h11.Response):
            answer = h11.Response(status_code=event.status_code, reason=event.reason, headers=_passed_on(event))
            await target.write(writing.send(answer))
        elif isinstance(event, h11.Data | h11.InformationalResponse):
            await target.write(writing.send(event))
        else:
            raise ConnectionResetError
    if ending := writing.send(h11.EndOfMessage()):
        await target.write(ending)


def _passed_on(message: h11.Request | h11.Response) -> Headers:
    headers = message.headers.raw_items()
    # With both, two servers could disagree on where the message ends.
    chunked = any(name.lower() == b"transfer-encoding" for name, _ in headers)
    dropped = (*_NOT_PASSED_ON, b"content-length") if chunked else _NOT_PASSED_ON
    return [*((name, value) for name, value in headers if name.lower() not in dropped), (b"Connection", b"close")]
