"""The errors on which code is left to Python."""

import struct


class Unsupported(Exception):
    """The call has to run as Python, for the reason given."""


# What the user's code may raise. Any other error is a signal handler's, or a fault of ours.
ERRORS = (
    TypeError,
    ValueError,
    LookupError,
    ArithmeticError,
    AttributeError,
    NameError,
    struct.error,
)
