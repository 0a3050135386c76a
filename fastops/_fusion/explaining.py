"""A plan in words."""

from collections.abc import Iterator, Sequence

from fastops._fusion.groups import Group
from fastops._fusion.nodes import Folding, Node, Step
from fastops._fusion.plans import Plan


def explained(plan: Plan) -> Iterator[str]:
    yield f"inputs: {', '.join(_typed(plan, node) for node in plan.inputs)}"
    kernels = 0
    for group in plan.groups:
        work = group.roots[-1].work
        kernels += not isinstance(work, Step)
        yield "step" if isinstance(work, Step) else f"kernel {kernels}: {_kind(group)}"
        yield from _lines(plan, group)
    yield f"results: {', '.join(plan.names[node] for node in plan.outputs)}"
    sizes = ", ".join(f"{size:,} bytes" for size in plan.buffer_sizes)
    yield f"buffers: {sizes or 'none'}"


def _kind(group: Group) -> str:
    if group.is_pointwise:
        return f"pointwise over {group.domain}"
    work = group.roots[-1].work
    axes = group.row_axes or getattr(work, "axes", ())
    return f"{'reduction' if isinstance(work, Folding) else 'rows'} of {group.domain} along {axes}"


def _typed(plan: Plan, node: Node) -> str:
    if isinstance(node.work, Step) and node.work.call.needs_data:
        return f"{plan.names[node]} (shaped by data)"
    return f"{plan.names[node]} {'float' if node.is_float else f'{node.dtype}{list(node.shape)}'}"


def _lines(plan: Plan, group: Group) -> Iterator[str]:
    names = {**{node: f"t{k}" for k, node in enumerate(group.members)}, **plan.names}

    def listed(nodes: Sequence[Node]) -> str:
        return ", ".join(names.get(node, node.name) for node in nodes)

    for node in group.members:
        target = _typed(plan, node) if node in group.roots else names[node]
        place = f"  -> buffer {plan.buffer_of[node]}" if node in plan.buffer_of else ""
        yield f"    {target} = {node.name}({listed(node.operands)}){place}"
