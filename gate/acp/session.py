"""An outside agent at work: its sandbox, its gateway, and our side of the Agent Client Protocol.

We offer it no file or terminal methods, and allow whatever it asks permission for, since the sandbox is the boundary.
"""

import asyncio
import json
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from acp import PROTOCOL_VERSION, RequestError, schema
from asgiref.sync import async_to_sync
from pydantic import ValidationError

from cybernetics.errors import Alive, Interrupted
from cybernetics.jobs.connections import release_connection
from cybernetics.llm.tally import Json
from cybernetics.models import OutsideAgent
from cybernetics.providers import Model
from gate.acp.gateway import Gateway, Payer, on_owners_thread
from gate.acp.presets import command_for, obstacle, variables_for
from gate.sandbox import Site
from gate.sandbox.plan import CannotStart
from gate.sandbox.programs import Confined, confined

START_SECONDS = 120.0
SILENT_SECONDS = 1800.0  # with no message and no model call
GRACE_SECONDS = 2.0  # for each thing that is awaited before it is killed
POLL_SECONDS = 0.2
LONGEST_MESSAGE = 16 << 20
# Between two model calls.
MOST_MESSAGES, MOST_BYTES, MOST_COMPLAINT_BYTES = 50_000, 128 << 20, 16 << 20
QUOTED_LINES, QUOTED_LINE = 15, 500


class Broken(Exception):
    """The agent cannot go on. The message is the cause that people see."""


class _Misbehaved(Exception):
    """Words that follow the agent's name."""


@dataclass(frozen=True)
class Turn:
    """The work to give an agent. The two functions run on the caller's thread."""

    earlier_session: str  # the one to load, if there is one
    prompt: Callable[[str, bool], str]  # is given the session's id, and whether that is the earlier one
    on_update: Callable[[Any], None]


def run_session(agent: OutsideAgent, site: Site, model: Model, payer: Payer, alive: Alive, turn: Turn | None) -> str:
    """Starts the agent, gives it the turn, and returns why it stopped. With no turn it only opens a session.

    Afterwards its processes are gone, its token is dead, and every call has been counted.
    """
    if problem := obstacle(agent, model):
        raise Broken(problem)
    if missing := [path for path in agent.paths if not Path(path).exists()]:
        raise Broken(f"The outside agent {agent} needs {missing[0]}, which is gone. Run `cybernetics addagent` again.")
    with ExitStack() as stack:
        try:
            site = replace(site, read_paths=(*site.read_paths, *map(Path, agent.paths)))
            program = stack.enter_context(confined(site, alive))
            gateway = Gateway(program.listener, payer, online=site.network)
            variables = variables_for(agent, model, gateway.url, gateway.token)
            talk = stack.enter_context(program.start(command_for(agent), variables))
        except (CannotStart, OSError) as error:
            raise Broken(f"The outside agent {agent} could not be started. {error}") from None
        stack.callback(gateway.settle)
        release_connection()
        try:
            session = _Session(program, gateway, alive)
            return async_to_sync(session.run, force_new_loop=True)(talk, site.resolved.workspace, turn)
        except (_Misbehaved, ConnectionError, RequestError, ValidationError) as error:
            if not alive():
                raise Interrupted from None
            raise Broken(_explain(agent, program, error, payer)) from None


class _Session:
    """Not the library's connection, which takes lines of any length, and waits on after one that it cannot use."""

    def __init__(self, program: Confined, gateway: Gateway, alive: Alive) -> None:
        self._program, self._gateway, self._alive = program, gateway, alive
        self._id = ""
        self._requests = 0
        self._on_update: Callable[[Any], None] | None = None  # while it has a prompt to answer
        self._busy_at = time.monotonic()
        self._calls = self._messages = self._bytes = self._complained_before = 0  # as of the latest model call

    async def run(self, talk: socket.socket, workspace: Path, turn: Turn | None) -> str:
        """Talks to the agent while watching over it. At the end it gets a moment to save its session."""
        self._reader, self._writer = await asyncio.open_connection(sock=talk, limit=LONGEST_MESSAGE)
        try:
            async with self._gateway.serving(GRACE_SECONDS):
                talking = asyncio.create_task(self._talk(workspace, turn))
                try:
                    while not talking.done():
                        await asyncio.wait([talking], timeout=POLL_SECONDS)
                        await self._watch(talking)
                    if self._gateway.ending:  # the agent can give up on its refusal while the last look is under way
                        raise self._gateway.ending
                    return talking.result()
                finally:
                    self._gateway.ending = self._gateway.ending or Interrupted()
                    if self._on_update:
                        self._send(method="session/cancel", params={"sessionId": self._id})
                        await asyncio.wait([talking], timeout=GRACE_SECONDS)
                    talking.cancel()
                    await asyncio.gather(talking, return_exceptions=True)
        finally:
            with suppress(OSError):
                async with asyncio.timeout(GRACE_SECONDS):
                    self._writer.write_eof()
                    while self._program.exit_code is None and not self._program.ended_because:
                        await asyncio.sleep(0.02)
            self._writer.transport.abort()

    async def _talk(self, workspace: Path, turn: Turn | None) -> str:
        nothing = {"fs": {"readTextFile": False, "writeTextFile": False}, "terminal": False}
        answer = await self._ask("initialize", protocolVersion=PROTOCOL_VERSION, clientCapabilities=nothing)
        about = schema.InitializeResponse.model_validate(answer)
        if about.protocol_version != PROTOCOL_VERSION:
            raise _Misbehaved(f"speaks version {about.protocol_version} of the protocol, and we {PROTOCOL_VERSION}")
        if turn and turn.earlier_session and about.agent_capabilities and about.agent_capabilities.load_session:
            with suppress(RequestError):
                await self._ask("session/load", sessionId=turn.earlier_session, cwd=str(workspace), mcpServers=[])
                self._id = turn.earlier_session
        remembers = bool(self._id)
        if not remembers:
            answer = await self._ask("session/new", cwd=str(workspace), mcpServers=[])
            self._id = schema.NewSessionResponse.model_validate(answer).session_id
        if turn is None:
            return ""
        text = await on_owners_thread(turn.prompt, self._id, remembers)
        self._on_update = turn.on_update  # only now, since loading a session tells all of it again
        try:
            answer = await self._ask("session/prompt", sessionId=self._id, prompt=[{"type": "text", "text": text}])
        except RequestError as error:
            raise self._gateway.fault or error from None
        if self._gateway.fault:  # some end their turn as if all were well, with the error as their last message
            raise self._gateway.fault
        return schema.PromptResponse.model_validate(answer).stop_reason

    async def _watch(self, talking: asyncio.Task[str]) -> None:
        """Raises if the run has to end."""
        if self._gateway.ending:
            raise self._gateway.ending
        if not self._alive():
            raise Interrupted
        if talking.done():
            return
        if self._gateway.in_flight:
            self._busy_at = time.monotonic()
        silence = time.monotonic() - self._busy_at
        if self._program.ended_because or (self._program.exit_code is not None and silence > GRACE_SECONDS):
            raise ConnectionError
        if silence > SILENT_SECONDS:
            raise _Misbehaved(f"said nothing and called no model for {SILENT_SECONDS / 60:g} minutes")
        self._stop_a_flood()
        await on_owners_thread(self._gateway.settle)
        await on_owners_thread(self._gateway.payer.watch_the_clock)

    def _stop_a_flood(self) -> None:
        if self._calls != self._gateway.calls:
            self._calls, self._messages, self._bytes = self._gateway.calls, 0, 0
            self._complained_before = self._program.errors.size
        if self._messages > MOST_MESSAGES or self._bytes > MOST_BYTES:
            amount = f"{self._messages:,} lines, {self._bytes >> 20} MB"
            raise _Misbehaved(f"flooded its output: {amount}, and no model call")
        if self._program.errors.size - self._complained_before > MOST_COMPLAINT_BYTES:
            raise _Misbehaved(f"flooded its standard error: over {MOST_COMPLAINT_BYTES >> 20} MB, and no model call")

    async def _ask(self, method: str, **parameters: Any) -> Any:
        """Sends a request and returns its result. Meanwhile it handles whatever else the agent sends."""
        number = self._requests
        self._requests += 1
        self._send(id=number, method=method, params=parameters)
        try:
            async with asyncio.timeout(None if self._on_update else START_SECONDS):
                message = await self._receive()
                while message.get("method") is not None or message.get("id") != number:
                    await self._handle(message)
                    message = await self._receive()
        except TimeoutError:
            raise _Misbehaved(f"did not answer `{method}` within {START_SECONDS:g} seconds") from None
        self._on_update = None
        if "error" in message and "result" not in message:
            error = message["error"] or {}
            raise RequestError(error.get("code", -32603), error.get("message", "Error"), error.get("data"))
        return message.get("result")

    async def _handle(self, message: Json) -> None:
        method, parameters = message.get("method"), message.get("params")
        if method is None:
            is_answer = "result" in message or {"jsonrpc", "error"} <= message.keys()
            if is_answer and message.get("id") not in range(self._requests):
                raise _Misbehaved(f"gave an answer with an id that none of our requests has:\n{json.dumps(message)}")
        elif "id" in message:
            self._send(id=message["id"], **_answer_to(method, parameters))
            with suppress(OSError):  # it has gone, which `_receive` finds out
                await self._writer.drain()
        elif method == "session/update" and self._on_update:
            try:
                update = schema.SessionNotification.model_validate(parameters).update
            except ValidationError:  # a kind of update that is newer than we are
                return
            await on_owners_thread(self._on_update, update)

    def _send(self, **message: Any) -> None:
        self._writer.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    async def _receive(self) -> Json:
        """The next message, which is empty for an empty line."""
        await asyncio.sleep(0)  # a flood must not keep the loop to itself
        try:
            line = await self._reader.readline()
        except ValueError:
            raise _Misbehaved(f"flooded its output, with a line of over {LONGEST_MESSAGE >> 20} MB") from None
        if not line:
            raise ConnectionError
        self._messages, self._bytes, self._busy_at = self._messages + 1, self._bytes + len(line), time.monotonic()
        self._stop_a_flood()
        with suppress(ValueError, RecursionError):
            message = json.loads(line.strip() or "{}")
            if isinstance(message, dict) and isinstance(message.get("error") or {}, dict):
                return message
        raise _Misbehaved(f"printed what is not a JSON-RPC message:\n{line.decode(errors='replace').strip()}\n")


def _answer_to(method: str, parameters: Any) -> Json:
    if method != "session/request_permission":
        return {"error": RequestError.method_not_found(method).to_error_obj()}
    try:
        options = schema.RequestPermissionRequest.model_validate(parameters).options
    except ValidationError as error:
        return {"error": RequestError.invalid_params({"details": str(error)}).to_error_obj()}
    # "Always" may be written into the workspace, as a setting.
    allowing = [each for kind in ("allow_once", "allow_always") for each in options if each.kind == kind]
    chosen = {"outcome": "selected", "optionId": allowing[0].option_id} if allowing else {"outcome": "cancelled"}
    return {"result": {"outcome": chosen}}


def _explain(agent: OutsideAgent, program: Confined, error: Exception, payer: Payer) -> str:
    if isinstance(error, _Misbehaved):
        what = str(error)
    elif isinstance(error, RequestError):
        what = f"gave up: {error} {json.dumps(error.data) if error.data else ''}"
    elif isinstance(error, ValidationError):
        what = f"gave an answer that is no {error.title} of the protocol"
    elif program.ended_because:
        what = f"was killed because {program.ended_because}"
    elif program.exit_code in (126, 127):
        what = (
            "could not be started: its program is not installed, or cannot be seen or run in the sandbox. Look at its "
            "--command, which needs full paths, and give --path for each folder that it reads"
        )
    elif program.exit_code is not None:
        what = f"exited with code {program.exit_code} before it had finished"
    else:
        what = "closed its output before it had finished"
    said = payer.masked({"what": what, "errors": program.errors.text()})  # before any cut, which could halve a secret
    lines = [line[:QUOTED_LINE] for line in said["errors"].strip().splitlines()[-QUOTED_LINES:]]
    ending = ["The end of its standard error:", *lines] if lines else []
    return "\n".join([f"The outside agent {agent} {said['what'][:QUOTED_LINE].strip().removesuffix('.')}.", *ending])
