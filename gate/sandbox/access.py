from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from pydantic.alias_generators import to_camel

from gate.sandbox.hosts import covers
from gate.sandbox.paths import within


@dataclass(frozen=True)
class Access:
    """What one call needs beyond the defaults. Paths are absolute and resolved; writing includes reading."""

    network: bool = False  # every public host, through the proxy
    read_paths: tuple[str, ...] = ()
    write_paths: tuple[str, ...] = ()
    unsandboxed: bool = False
    tools: tuple[str, ...] = ()  # tools of MCP servers, which work outside the sandbox
    hosts: tuple[str, ...] = ()  # reached through the proxy

    def __bool__(self) -> bool:
        return self != Access()

    def __or__(self, other: "Access") -> "Access":
        return Access(
            network=self.network or other.network,
            read_paths=tuple(dict.fromkeys(self.read_paths + other.read_paths)),
            write_paths=tuple(dict.fromkeys(self.write_paths + other.write_paths)),
            unsandboxed=self.unsandboxed or other.unsandboxed,
            tools=tuple(dict.fromkeys(self.tools + other.tools)),
            hosts=tuple(dict.fromkeys(self.hosts + other.hosts)),
        )

    def covers(self, other: "Access") -> bool:
        return (
            (self.network or not other.network)
            and (self.network or all(covers(self.hosts, host) for host in other.hosts))
            and (self.unsandboxed or not other.unsandboxed)
            and all(within(path, *self.read_paths, *self.write_paths) for path in other.read_paths)
            and all(within(path, *self.write_paths) for path in other.write_paths)
            and all(tool in self.tools for tool in other.tools)
        )

    def describe(self, *, in_full: bool = False) -> str:
        """Returns words that follow "asks to". The API has the short form; a person who decides gets it `in_full`."""
        network = "use the network (every public host)" if in_full else "use the network"
        parts = ["run without a sandbox"] if self.unsandboxed else []
        parts += [network] if self.network else []
        parts += [f"reach {host}" for host in self.hosts]
        parts += [f"read {path}" for path in self.read_paths]
        parts += [f"write to {path}" for path in self.write_paths]
        parts += [f"use the tool {tool}" for tool in self.tools]
        return ", ".join(parts) or "use nothing beyond the sandbox"

    def to_json(self) -> dict[str, Any]:
        return {to_camel(name): list(each) if isinstance(each, tuple) else each for name, each in vars(self).items()}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        stored = {each.name: data.get(to_camel(each.name), each.default) for each in fields(cls)}
        given: dict[str, Any] = {name: tuple(each) if isinstance(each, list) else each for name, each in stored.items()}
        return cls(**given)
