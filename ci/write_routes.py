"""Write the table of routed functions in docs/numpy.md.

python ci/write_routes.py [--check]
"""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

from fastops._interop.routes.table import routes  # noqa: E402

PAGE = ROOT / "docs" / "numpy.md"
HEADER = "| Function | From this many elements | Which calls |\n|---|--:|---|\n"


def table() -> str:
    """A row for the functions of one module that have the same conditions."""
    rows: dict[tuple[str, int, str], set[str]] = {}
    for found in routes().values():
        key = found.handler.__module__, found.smallest, found.when
        rows.setdefault(key, set()).add(f"`{found.name}`")
    return HEADER + "".join(
        f"| {', '.join(sorted(names))} | {smallest:,} | {when} |\n"
        for (_, smallest, when), names in sorted(rows.items(), key=lambda row: row[0][0])
    )


def main() -> int:
    old = PAGE.read_text()
    new = re.sub(re.escape(HEADER) + r"(\|.*\n)*", lambda _: table(), old)
    if "--check" not in sys.argv:
        PAGE.write_text(new)
    elif new != old:
        print("docs/numpy.md: out of date; run python ci/write_routes.py")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
