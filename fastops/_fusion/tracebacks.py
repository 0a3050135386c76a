"""Tracebacks as the plain function would have them."""

from types import TracebackType

from fastops._fusion.loops.sequences import sequence
from fastops._fusion.regions import Region


def without_regions(traceback: TracebackType | None) -> TracebackType | None:
    """A twin, `Region.run` and the code that it ran become one entry, at that code's line."""
    entries = []
    while traceback:
        if traceback.tb_frame.f_code is not sequence.__code__:  # which stands for a builtin
            entries.append((traceback.tb_frame, traceback.tb_lasti, traceback.tb_lineno))
        if len(entries) > 2 and entries[-2][0].f_code is Region.run.__code__:
            twin = entries[-3][0]
            if traceback.tb_frame.f_code.co_filename == twin.f_code.co_filename:
                entries[-3:] = [(twin, -1, traceback.tb_lineno)]
        traceback = traceback.tb_next
    for entry in reversed(entries):
        traceback = TracebackType(traceback, *entry)
    return traceback
