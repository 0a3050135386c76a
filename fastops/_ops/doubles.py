"""Settings that reach a kernel as float64, whatever the arrays' dtype."""

from typing import Any

from fastops._dtypes import FLOAT64
from fastops._ops.settings import element


def as_double(name: str, label: str, value: Any) -> float:
    return value if type(value) is float else float(element(name, label, value, FLOAT64))
