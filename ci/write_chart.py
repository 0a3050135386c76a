"""Draw the README's chart, docs/speed.svg, from the table of families in docs/performance.md.

python ci/write_chart.py [--check]
"""

import html
import itertools
import sys
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
WIDTH, LABELS, LONGEST_BAR, TOP, ROW, BAR = 720, 300, 370, 58, 24, 16  # pixels
INK, BLUE = "#767d87", "#3b82d6"  # both show on white and on black


def families() -> list[tuple[str, float]]:
    """Each row's name and geometric mean."""
    table = (DOCS / "performance.md").read_text().partition("| Family |")[2].splitlines()[2:]
    rows = (line.strip("|").split("|") for line in itertools.takewhile(bool, table))
    return [(name.strip().replace("`", ""), float(mean)) for name, _, mean, _ in rows]


def text(x: float, y: float, words: str, anchor: str = "start", weight: str = "normal") -> str:
    style = f'text-anchor="{anchor}" font-weight="{weight}"'
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{html.escape(words)}</text>'


def chart(rows: list[tuple[str, float]]) -> str:
    unit, bottom = LONGEST_BAR / max(mean for _, mean in rows), TOP + ROW * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 24}">',
        f'<g font-family="Helvetica, Arial, sans-serif" font-size="14" fill="{INK}">',
        text(0, 18, "Speed over the fastest of NumPy, PyTorch, JAX and numexpr", weight="bold"),
        text(0, 38, "Geometric mean of each family's cases, on two cores"),
    ]
    for number, (name, mean) in enumerate(sorted(rows, key=lambda row: -row[1])):
        y, length = TOP + ROW * number, unit * mean
        parts += [
            text(LABELS - 8, y + 13, name, anchor="end"),
            f'<rect x="{LABELS}" y="{y}" width="{length:.0f}" height="{BAR}" fill="{BLUE}"/>',
            text(LABELS + length + 6, y + 13, f"{mean:.1f}\N{MULTIPLICATION SIGN}", weight="bold"),
        ]
    parts += [
        f'<rect x="{LABELS + unit:.0f}" y="{TOP - 6}" width="1" height="{bottom - TOP + 8}"/>',
        text(LABELS + unit, bottom + 17, "the peer", anchor="middle"),
        "</g>",
        "</svg>\n",
    ]
    return "\n".join(parts)


def main() -> int:
    path, drawing = DOCS / "speed.svg", chart(families()).encode()
    if "--check" not in sys.argv:
        path.write_bytes(drawing)
    elif not path.exists() or path.read_bytes() != drawing:
        print("docs/speed.svg: out of date; run python ci/write_chart.py")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
