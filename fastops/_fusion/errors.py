"""Refusals that point to the line of the user's function."""

import linecache
import sys
from types import FrameType


class TraceError(TypeError):
    """The function does something that a trace cannot stand for."""


def users_frame() -> FrameType:
    """The innermost frame outside fastops and NumPy."""
    frame = sys._getframe(1)
    while frame.f_back and _is_library(frame):
        frame = frame.f_back
    return frame


def _is_library(frame: FrameType) -> bool:
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    return package in ("fastops", "numpy", "contextlib") or frame.f_code.co_filename.startswith(
        "<fastops"
    )


def location(file: str, line: int) -> str:
    return f'  File "{file}", line {line}\n    {linecache.getline(file, line).strip()}'.rstrip()


def refusal(name: str, reason: str) -> TraceError:
    frame = users_frame()
    return TraceError(f"{name}: {reason}\n{location(frame.f_code.co_filename, frame.f_lineno)}")
