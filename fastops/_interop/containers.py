"""Ops on xarray, pandas and Dask objects."""

from typing import Any

import numpy as np

from fastops._engine.operands import container_library
from fastops._ops import fronts
from fastops._registry import OPS


def _call(name: str, arguments: dict[str, Any]) -> Any:
    plain = {key: np.asarray(x) if container_library(x) else x for key, x in arguments.items()}
    return OPS[name].function(**plain)


fronts.containers_handler = _call
