"""Rounding whole numbers up."""

from typing import Any


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(count: Any, multiple: Any) -> Any:
    """For ints, and for traced ones that are not negative."""
    return (count + (multiple - 1)) // multiple * multiple
