import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from types import UnionType
from typing import Annotated, Any, Generic, TypeVar, Union, get_args, get_origin

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import from_json

from cybernetics.errors import Alive, describe
from gate.sandbox import Access, Site
from gate.sandbox.output import text_of

Shape = TypeVar("Shape", bound=BaseModel)


class ToolError(Exception):
    """The call failed or was refused. The message goes back to the model."""


@dataclass(frozen=True)
class Picture:
    """A result that is an image."""

    text: str  # says what it is
    media_type: str
    data: bytes = field(repr=False)


class Tool(ABC):
    name: str
    description: str
    changes: bool  # it can alter something
    schema: dict[str, Any]  # JSON schema of the arguments

    @abstractmethod
    def parse(self, arguments: dict[str, Any]) -> Any:
        """Checks the model's arguments, and gives what `needs` and `run` take."""

    @abstractmethod
    def needs(self, parsed: Any, site: Site) -> Access:
        """What must be approved first. Raises `ToolError` for what may not even be asked."""

    @abstractmethod
    def run(self, parsed: Any, site: Site, *, access: Access, alive: Alive) -> str | Picture:
        """Does the work with no more than `access`, whatever has changed since `needs`."""

    def narrowed(self, parsed: Any, room: int) -> Any:
        """The call, narrowed if the tool can so that its result fits `room` characters."""
        return parsed


def require_approval(needed: Access, granted: Access) -> None:
    if not granted.covers(needed):
        raise ToolError(f"This call has no approval to {needed.describe()}.")


@cache
def schema_of(shape: type[BaseModel]) -> dict[str, Any]:
    """Returns a model class as the schema of a tool.

    It has no references or unions, which many OpenAI-compatible servers cannot read, and no bounds, which llama.cpp
    turns into a grammar too large to load.
    """
    full = shape.model_json_schema()

    def plain(node: dict[str, Any]) -> dict[str, Any]:
        node = node.get("anyOf", [{}])[0] | node
        if "$ref" in node:
            node = full["$defs"][node["$ref"].rpartition("/")[2]] | node
        kept = {key: node[key] for key in ("type", "description", "enum", "required") if key in node}
        if "items" in node:
            kept["items"] = plain(node["items"])
        if "properties" in node:
            kept["properties"] = {name: plain(field) for name, field in node["properties"].items()}
        return kept

    return plain(full)


def parsed_as(shape: type[Shape], arguments: dict[str, Any], tool: str = "") -> Shape:
    """Checks a model's arguments. Null stands for "left out", and JSON in a string for the list or object."""
    try:
        return shape.model_validate(_as_meant(arguments, shape))
    except ValidationError as error:
        raise ToolError(f"Invalid arguments{tool and f' for {tool}'}. {describe(error.errors()[:10])}") from None


def _as_meant(value: Any, annotation: Any) -> Any:
    options = _options(annotation)
    if isinstance(value, str) and any(kind in (str, Any) for kind, _ in options):
        return value
    for kind, inner in options:
        is_model = isinstance(kind, type) and issubclass(kind, BaseModel)
        if isinstance(value, str) and (is_model or kind in (list, tuple, dict)):
            with suppress(ValueError, TypeError):
                decoded = from_json(value, allow_inf_nan=False)
                value = decoded if isinstance(decoded, list | dict | None) else value
        if isinstance(value, list) and kind in (list, tuple) and inner:
            return [_as_meant(item, inner[0]) for item in value]
        if isinstance(value, dict) and kind is dict and inner:
            return {key: _as_meant(item, inner[1]) for key, item in value.items()}
        if isinstance(value, dict) and is_model:
            types = {key: info.annotation for name, info in kind.model_fields.items() for key in (name, info.alias)}
            meant = {key: _as_meant(item, types.get(key, Any)) for key, item in value.items()}
            return {key: item for key, item in meant.items() if item is not None}
    return value


def _options(annotation: Any) -> list[tuple[Any, tuple[Any, ...]]]:
    """Each type that the annotation allows, with its parameters."""
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _options(inner[0])
    if origin in (Union, UnionType):
        return [option for member in inner for option in _options(member)]
    return [(origin or annotation, inner)]


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not contain a NUL character")
    return text


PathText = Annotated[str, Field(min_length=1, max_length=4096), AfterValidator(_without_nul)]
CommandText = Annotated[str, Field(min_length=1, max_length=100_000), AfterValidator(_without_nul)]


class Arguments(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, frozen=True)

    _room: int = sys.maxsize

    @property
    def room(self) -> int:
        """The characters that the result may take. A model cannot set it."""
        return self._room


ArgumentsT = TypeVar("ArgumentsT", bound=Arguments)


class BuiltinTool(Tool, Generic[ArgumentsT]):
    """A tool whose arguments are a model class, and whose results and errors are storable text."""

    arguments: type[ArgumentsT]

    def __init__(self) -> None:
        self.schema = schema_of(self.arguments)

    def parse(self, arguments: dict[str, Any]) -> ArgumentsT:
        if not isinstance(arguments, dict):
            raise ToolError(f"The arguments of {self.name} must be a JSON object.")
        return parsed_as(self.arguments, arguments, self.name)

    def narrowed(self, parsed: ArgumentsT, room: int) -> ArgumentsT:
        narrowed = parsed.model_copy()
        narrowed._room = room
        return narrowed

    def needs(self, parsed: ArgumentsT, site: Site) -> Access:
        with _as_tool_errors(parsed):
            return self.requires(parsed, site.resolved)

    def run(self, parsed: ArgumentsT, site: Site, *, access: Access, alive: Alive) -> str | Picture:
        with _as_tool_errors(parsed):
            result = self.perform(parsed, site.resolved, access, alive)
        return _clean(result) if isinstance(result, str) else replace(result, text=_clean(result.text))

    @abstractmethod
    def requires(self, parsed: ArgumentsT, site: Site) -> Access: ...

    @abstractmethod
    def perform(self, parsed: ArgumentsT, site: Site, access: Access, alive: Alive) -> str | Picture: ...


@contextmanager
def _as_tool_errors(parsed: Arguments) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        subject = getattr(parsed, "path", error.filename)  # the error names only the component that failed
        raise ToolError(_clean(f"{subject}: {error.strerror or error}.")) from None
    except ToolError as error:
        raise ToolError(_clean(str(error))) from None


def _clean(text: str) -> str:
    # File names that are not UTF-8 arrive with surrogates.
    return text_of(text.encode(errors="replace"))
