"""An exported graph: nodes, and the values between them."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from fastops._core import trees
from fastops._core.dtypes import DType


@dataclasses.dataclass(eq=False)
class Value:
    """A tensor or a number, with what torch saw of it. A size that may vary is a formula's text."""

    dtype: DType | None = None  # None for a number, and for a value that a rewrite has added
    shape: tuple[int | str, ...] = ()
    # For the example inputs. Strides are in elements.
    example_shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()


class Overload(NamedTuple):
    """What a node calls. It takes the node's arguments by ATen's names."""

    name: str
    function: Callable[..., Any]
    may_alias: bool = False  # whether a result can share an argument's memory
    is_random: bool = False
    reads_layout: bool = False  # whether its result depends on strides
    needs_data: bool = False  # so that it cannot be part of a plan


@dataclasses.dataclass(eq=False)
class Node:
    overload: Overload
    arguments: dict[str, Any]  # values, numbers, strings, dtypes and graphs, alone or in lists
    results: list[Value | None]

    @property
    def name(self) -> str:
        return self.overload.name

    @property
    def inputs(self) -> list[Value]:
        return values_in(self.arguments)

    @property
    def outputs(self) -> list[Value]:
        return values_in(self.results)

    @property
    def graphs(self) -> list["Graph"]:
        """Its branches, or its loop's condition and body."""
        return [x for x in self.arguments.values() if isinstance(x, Graph)]


@dataclasses.dataclass(eq=False)
class Graph:
    inputs: list[Value]
    nodes: list[Node]
    outputs: list[Any]  # values and literals

    def walk(self) -> Iterator[Node]:
        """Its nodes, and those of its branches and loops."""
        for node in self.nodes:
            yield node
            for graph in node.graphs:
                yield from graph.walk()


def values_in(tree: Any) -> list[Value]:
    return [x for x in trees.leaves(tree) if type(x) is Value]


def substituted(tree: Any, table: dict[Value, Any]) -> Any:
    return trees.mapped(lambda x: table.get(x, x) if type(x) is Value else x, tree)
