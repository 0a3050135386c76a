"""torch's and SciPy's versions of the inexact ops, and their errors beside ours, for sweep.py."""

from collections.abc import Callable
from typing import Any

import accuracy
import numpy as np
import scipy.special
import torch
from catalogue import ROWS

Function = Callable[..., np.ndarray]

_SCIPYS_NAMES = {
    "igamma": "gammainc",
    "igammac": "gammaincc",
    "lgamma": "gammaln",
    "logsigmoid": "log_expit",
    "sigmoid": "expit",
    **{f"special.{ours}": name for name, ours in accuracy.cylinder.FROM_SCIPY.items()},
}
_STEPPING = ("special.zeta", "polygamma")  # both peers walk from a negative argument up to 9


def torchs(name: str) -> Function | None:
    row = ROWS[accuracy.entry(name).name]
    if row.reference == "-":
        return None
    op = accuracy.with_settings(row.torchs, name)
    if name == "glu":
        return lambda *halves: op(torch.tensor(np.concatenate(halves))).numpy()
    return lambda *arguments: op(*map(torch.tensor, arguments)).numpy()


def scipys(name: str) -> Function | None:
    """NumPy's function where it has one, or else SciPy's."""
    op, settings = accuracy.entry(name).name, accuracy.REFERENCES[name].keywords
    op = _SCIPYS_NAMES.get(op, op.removeprefix("special."))
    function: Any = getattr(np, op, None)
    if not isinstance(function, np.ufunc):
        function = getattr(scipy.special, op, None)
    if op == "polygamma":
        return lambda x: function(settings["n"], x).astype(x.dtype)
    if op == "airy_ai":
        return lambda x: scipy.special.airy(x)[0]
    if op == "spherical_bessel_j0":
        return lambda x: scipy.special.spherical_jn(0, x).astype(x.dtype)
    if op == "pow":
        return lambda *arguments: function(*arguments, *settings.values())
    return None if settings or op == "softplus" else function  # SciPy's has no threshold


def shared_points(name: str, dtype: type, count: int) -> np.ndarray:
    """Samples without zeros, infinities and NaN, where the libraries' conventions differ."""
    points = accuracy.samples(name, dtype, count)
    kept = (np.isfinite(points) & (points != 0)).all(axis=0)
    if accuracy.entry(name).name in _STEPPING:
        kept &= points[-1] > -1000
    return np.ascontiguousarray(points[:, kept])


def compare(name: str, points: np.ndarray) -> list[np.ndarray | None]:
    """Our errors at these points, torch's and SciPy's. None stands for a missing function."""
    torch.set_num_threads(1)
    errors_of = accuracy.measure(name, points)
    functions = (accuracy.function(name), torchs(name), scipys(name))
    return [None if function is None else errors_of(function(*points)) for function in functions]
