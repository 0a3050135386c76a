"""Print an exported model's inputs, outputs and ops, and what fastops lacks to run it."""

import sys

import fastops
from fastops._core.imports import import_module

_THREAD_COUNTS = 1, 16  # the kernels of a product depend on its pieces


def _show(line: str) -> None:
    """Names come from the file, and must not steer a terminal."""
    print("".join(x if x.isprintable() else "?" for x in line[:500]))


def inspect(file: str) -> int:
    """The status is 1 if the model cannot be loaded."""
    try:
        program = import_module("fastops._export.program").read(file)
    except (OSError, ValueError) as error:
        print(f"inspect: {error}", file=sys.stderr)
        return 1
    signature, state = program.signature, program.state.items()
    described = signature.described
    ops = ((x.removeprefix("torch.ops."), n) for x, n in program.targets.most_common())
    sections = {
        "inputs": zip(signature.labels, map(described, signature.inputs), strict=True),
        "outputs": zip(signature.result_labels, map(described, program.outputs), strict=True),
        "state": ((name, described(x)) for name, (x, _) in state),
        "ops": ops,
        "unsupported": ((x, "") for x in sorted(program.unsupported)),
    }
    _show(f"weights: {program.weight_bytes:,} bytes")
    for title, rows in sections.items():
        lines = [f"  {name:32} {detail}".rstrip() for name, detail in rows]
        for line in (f"{title}:" if lines else f"{title}: none", *lines):
            _show(line)
    return 1 if program.unsupported else 0


def _precompile(file: str) -> None:
    try:
        model = fastops.export.load(file)
    except (ValueError, NotImplementedError) as error:
        sys.exit(f"precompile: {error}")
    for count in _THREAD_COUNTS:
        fastops.set_num_threads(count)
        model._warm_up()


if __name__ == "__main__":
    _precompile(sys.argv[1])
