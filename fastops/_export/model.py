"""`load` and `Model`."""

import contextlib
import copy
import threading
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
from numpy import ndarray

from fastops._export import nesting, program, tracing
from fastops._export.archive import Source
from fastops._export.explaining import Report
from fastops._export.graph import Value


def load(file: Source) -> "Model":
    """The model in a file that `torch.export.save` wrote. `file` is a path or a binary file.

    Nothing in it is unpickled or evaluated. A path is mapped into memory, so that file must not be
    overwritten while the model is in use.

    >>> import torch  # only to write the file
    >>> program = torch.export.export(torch.nn.ReLU(), (torch.ones(3),))
    >>> torch.export.save(program, "net.pt2")
    >>> model = fo.export.load("net.pt2")
    >>> model(np.float32([-1, 0, 2]))
    array([0., 0., 2.], dtype=float32)
    """
    return Model(program.read(file))


class Model:
    """Call it as you would the exported module, with ndarrays for tensors. `load` makes one."""

    def __init__(self, loaded: program.Program) -> None:
        if loaded.runner is None:
            listed = ", ".join(f"{x:.200}" for x in sorted(loaded.unsupported))
            raise NotImplementedError(f"the model needs what fastops does not have: {listed}")
        self._program, self._runner = loaded, loaded.runner
        self._lock: Any = threading.Lock() if loaded.state else contextlib.nullcontext()
        self._state: list[ndarray] = []
        self.reset()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        leaves = self._program.signature.leaves(args, kwargs)
        with self._lock:
            return nesting.filled(self._program.signature.results, self._run(leaves))

    @property
    def state(self) -> dict[str, ndarray]:
        """A copy of each buffer that calls update, by its name in the module."""
        with self._lock:
            return dict(zip(self._program.state, map(np.copy, self._state), strict=True))

    def reset(self) -> None:
        """Put the buffers that calls update back to their values in the file."""
        with self._lock:
            self._state = [tracing.in_torch_order(*x) for x in self._program.state.values()]

    def copy(self) -> "Model":
        """A model that goes on from this state by itself. The two share weights and plans."""
        twin = Model(self._program)
        with self._lock:
            twin._state = copy.deepcopy(self._state)
        return twin

    __copy__ = copy

    def __deepcopy__(self, _: Any) -> "Model":
        return self.copy()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a model cannot be pickled; pass its path, and load it in each process")

    def __repr__(self) -> str:
        takes = self._program.signature
        inputs = zip(takes.labels, map(takes.described, takes.inputs), strict=True)
        return f"<Model of {'; '.join(f'{label}: {x}' for label, x in inputs) or 'no inputs'}>"

    def explain(self, /, *args: Any, **kwargs: Any) -> None:
        """Print the kernels of such a call, with their times. It changes no state or argument."""
        leaves = self._program.signature.leaves(args, kwargs)
        for _ in range(2):  # the first run fills the caches
            report = Report()
            self.copy()._run(copy.deepcopy(leaves), report)
        print(report)

    def _warm_up(self) -> None:
        """For `precompile`."""
        example, *others = self._program.signature.examples()
        self.copy()._run(example)
        for leaves in others:
            with contextlib.suppress(ValueError, IndexError):
                self.copy()._run(leaves)

    def _run(self, leaves: Sequence[Any], report: Report | None = None) -> Sequence[Any]:
        loaded, inputs = self._program, self._program.signature.checked(leaves)
        changed = []
        for at, value in enumerate(loaded.signature.inputs):
            if isinstance(value, Value) and value in loaded.pinned:
                inputs[at] = tracing.in_torch_order(value, inputs[at])
                if value in loaded.written:
                    self._check_writable(at, leaves)
                    changed.append(at)
        outputs = self._runner(*self._state, *inputs, report=report)
        for at in changed:
            np.copyto(leaves[at], inputs[at])
        return outputs

    def _check_writable(self, at: int, leaves: Sequence[Any]) -> None:
        label, array = self._program.signature.labels[at], leaves[at]
        if not (isinstance(array, ndarray) and array.flags.writeable):
            raise ValueError(f"the model writes to {label}, which must be a writable ndarray")
        others = (x for k, x in enumerate(leaves) if k != at and isinstance(x, ndarray))
        if any(np.shares_memory(array, x) for x in others):
            raise ValueError(f"the model writes to {label}, which must not overlap another input")
