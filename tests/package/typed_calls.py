"""What a type checker must make of a user's calls. `mypy.ini` beside it is for this file."""

from typing import Any, assert_type

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

import fastops as fo


def plain(x: NDArray[np.float32]) -> None:
    assert_type(fo.sigmoid(x), NDArray[Any])
    assert_type(fo.add(input=x, other=[1.0], alpha=2), NDArray[Any])
    assert_type(fo.mean(x, 0), NDArray[Any])
    assert_type(fo.add.ufunc, np.ufunc)
    fo.sigmoid(x).sel(day=1)  # type: ignore[attr-defined]
    fo.sigmoid(x, dim=0)  # type: ignore[call-overload]


def with_xarray(x: NDArray[np.float32], rain: xr.DataArray, weather: xr.Dataset) -> None:
    assert_type(fo.sigmoid(rain).sel(day=1), xr.DataArray)
    assert_type(fo.gelu(weather, approximate="tanh"), xr.Dataset)
    assert_type(fo.special.erfcx(rain), xr.DataArray)
    assert_type(fo.mul(rain, 2), xr.DataArray)
    assert_type(fo.exp(rain, out=x), NDArray[Any])
    fo.sub(1, rain).sel(day=1)
    fo.add(rain, weather).data_vars.keys()
    fo.mean(rain, "day").sel(site="a")
    fo.max(rain, "site").indices.sel(day=1)
    fo.stats.move_mean(rain, 3, axis="day").sel(day=1)
    fo.sigmoid(rain, dim=0)  # type: ignore[call-overload]


def with_pandas(scores: pd.Series, table: pd.DataFrame) -> None:
    assert_type(fo.sigmoid(scores), pd.Series)
    assert_type(fo.clamp(table, min=0), pd.DataFrame)
    fo.sub(1, scores).to_frame()
