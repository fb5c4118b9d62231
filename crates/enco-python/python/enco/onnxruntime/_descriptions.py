"""What a session says about its model."""

from dataclasses import dataclass, field

from .._reports import Port
from ._types import element_type

NO_VERSION = 2**63 - 1


@dataclass(frozen=True)
class NodeArg:
    """An input or an output."""

    name: str
    type: str
    """Such as `"tensor(float)"`."""
    shape: list[int | str | None]
    """An open axis is its name, or `None`. It is empty if even the rank is open."""


def describe(port: Port) -> NodeArg:
    return NodeArg(port.name, element_type(port.dtype).tensor_name, list(port.shape or ()))


@dataclass(frozen=True)
class ModelMetadata:
    """The descriptive fields of the file."""

    producer_name: str = ""
    domain: str = ""
    description: str = ""
    version: int = NO_VERSION
    graph_name: str = ""
    graph_description: str = ""
    custom_metadata_map: dict[str, str] = field(default_factory=dict)
