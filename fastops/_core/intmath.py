"""Rounding whole numbers up."""

from typing import Any


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(count: Any, multiple: Any) -> Any:
    """For ints, and for traced ones that are not negative."""
    return (count + (multiple - 1)) // multiple * multiple


def power_of_two_from(count: int) -> int:
    """The least that is at least `count`."""
    return 1 << (count - 1).bit_length()


def power_of_two_up_to(count: int) -> int:
    """The greatest that is at most `count`."""
    return 1 << (count.bit_length() - 1)


def even_share(extent: int, most: int, multiple: int = 1) -> int:
    """The size of a part, near `most` and at least 1, that leaves no sliver at the end."""
    share = ceil_div(extent, ceil_div(extent, max(most, 1)))
    return min(round_up(share, multiple) if share >= multiple else share, extent)
