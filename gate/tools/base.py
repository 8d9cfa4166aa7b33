from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Annotated, Any, Generic, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from gate.sandbox import Access, Site
from gate.sandbox.output import storable

Alive = Callable[[], bool]


class ToolError(Exception):
    """The call failed or was refused. The message goes back to the model."""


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
    def run(self, parsed: Any, site: Site, *, access: Access, alive: Alive) -> str:
        """Does the work with no more than `access`, whatever has changed since `needs`."""


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not contain a NUL character")
    return text


PathText = Annotated[str, Field(min_length=1, max_length=4096), AfterValidator(_without_nul)]
CommandText = Annotated[str, Field(min_length=1, max_length=100_000), AfterValidator(_without_nul)]


class Arguments(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, frozen=True)


ArgumentsT = TypeVar("ArgumentsT", bound=Arguments)


class BuiltinTool(Tool, Generic[ArgumentsT]):
    """A tool whose arguments are a model class, and whose results and errors are storable text."""

    arguments: type[ArgumentsT]

    def __init__(self) -> None:
        full = self.arguments.model_json_schema()
        properties = {name: _plain(field) for name, field in full["properties"].items()}
        self.schema = {"type": "object", "properties": properties, "required": full["required"]}

    def parse(self, arguments: dict[str, Any]) -> ArgumentsT:
        if not isinstance(arguments, dict):
            raise ToolError(f"The arguments of {self.name} must be a JSON object.")
        try:
            # Models often send null for an optional argument that they mean to leave out.
            return self.arguments.model_validate({key: value for key, value in arguments.items() if value is not None})
        except ValidationError as error:
            problems = [f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors()[:5]]
            raise ToolError(f"Invalid arguments for {self.name}. {'; '.join(problems)}") from None

    def needs(self, parsed: ArgumentsT, site: Site) -> Access:
        try:
            return self.requires(parsed, site.resolved)
        except (OSError, ToolError) as error:
            raise self._explained(error, parsed) from None

    def run(self, parsed: ArgumentsT, site: Site, *, access: Access, alive: Alive) -> str:
        try:
            return _clean(self.perform(parsed, site.resolved, access, alive))
        except (OSError, ToolError) as error:
            raise self._explained(error, parsed) from None

    def _explained(self, error: Exception, parsed: ArgumentsT) -> ToolError:
        if isinstance(error, OSError):
            subject = getattr(parsed, "path", error.filename)  # the error names only the component that failed
            return ToolError(_clean(f"{subject}: {error.strerror or error}."))
        return ToolError(_clean(str(error)))

    @abstractmethod
    def requires(self, parsed: ArgumentsT, site: Site) -> Access: ...

    @abstractmethod
    def perform(self, parsed: ArgumentsT, site: Site, access: Access, alive: Alive) -> str: ...


def _plain(field: dict[str, Any]) -> dict[str, Any]:
    """Without bounds, which llama.cpp turns into a grammar too large to load."""
    kept: dict[str, Any] = {key: field[key] for key in ("type", "description") if key in field}
    return kept | {"items": _plain(field["items"])} if "items" in field else kept


def _clean(text: str) -> str:
    # File names that are not UTF-8 arrive with surrogates.
    return storable(text.encode(errors="replace"))
