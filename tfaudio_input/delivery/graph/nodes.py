"""What a batch's key is made of in a graph. A job describes its keys with these, and only those asked for are built."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfaudio_input.errors import SettingsError
from tfaudio_input.plan.schedule import Axis


@dataclass(eq=False)
class Column:
    """int32 [batch], out of an integer or a bool that the index gives for every record."""

    values: np.ndarray


@dataclass(frozen=True)
class Feature:
    """string [batch]: the bytes that each record stores under a name, or none."""

    name: str


@dataclass(eq=False)
class Extra:
    """string [batch]: bytes that the records lack, and that the graph must carry. `of` gives those of some rows."""

    of: Callable[[np.ndarray], list[bytes]]


@dataclass(frozen=True)
class Size:
    """int32 []: what an axis is padded to."""

    axis: Axis


@dataclass(frozen=True)
class RowWeights:
    """float32 [batch]: 1 for a real row, and 0 for a filler."""


@dataclass(frozen=True)
class Refused:
    """A key that TensorFlow ops can't give. It is an error only if it is asked for."""

    cause: str
    remedy: str

    def error(self) -> SettingsError:
        return SettingsError(f"streaming can't serve {self.cause}. {self.remedy}")


class Computed:
    """What a function gives for the tensors of other nodes."""

    def __init__(self, function: Callable[..., Any], *inputs: "Node") -> None:
        self.function, self.inputs = function, inputs


Node = Column | Feature | Extra | Size | RowWeights | Refused | Computed


def leaves(nodes: Iterable[Node]) -> Iterator[Node]:
    """All that the nodes are made of in the end, with repeats."""
    for node in nodes:
        if isinstance(node, Computed):
            yield from leaves(node.inputs)
        else:
            yield node


def evaluate(node: Node, known: dict[Node, Any]) -> Any:
    """A node's tensor. `known` must hold those of its leaves, and gains those that are made."""
    if isinstance(node, Computed) and node not in known:
        known[node] = node.function(*(evaluate(each, known) for each in node.inputs))
    return known[node]
