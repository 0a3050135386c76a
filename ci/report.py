"""The tables of docs/performance.md and the chart docs/speed.svg, from compare.py's timings."""

import html
import os
import platform
import re
import statistics
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import fastops as fo
from fastops._jit.toolchain import cpu
from fastops._simd.lang import target

DOCS = Path(__file__).parents[1] / "docs"
BEGIN, END = "<!-- ci/compare.py writes from here -->", "<!-- to here -->"
WAYS = {
    "Array": "on `Array`",
    "accelerate": "under `accelerate`",
    "fuse": "fused",
    "njit": "`@njit`",
}
TIMES = " \N{MULTIPLICATION SIGN} "
WIDTH, LABELS, LONGEST_BAR, ROW, BAR = 720, 290, 370, 22, 15  # pixels
INK, BLUE = "#767d87", "#3b82d6"  # both show on white and on black


class Row(NamedTuple):
    name: str
    kind: str  # a program's kind, a model's input or an op's family
    seconds: dict[str, float]  # by library

    def fastest_peer(self) -> str:
        return min((x for x in self.seconds if x != "fastops"), key=self.seconds.__getitem__)

    def speed_up(self) -> float:
        return self.seconds[self.fastest_peer()] / self.seconds["fastops"]

    def over_numpy(self, way: str) -> float | None:
        return self.seconds["NumPy"] / self.seconds[way] if way in self.seconds else None


@dataclass
class Results:
    peers: dict[str, str]  # the package of each
    programs: list[Row] = field(default_factory=list)
    models: list[Row] = field(default_factory=list)
    ops: list[Row] = field(default_factory=list)

    def program_means(self) -> dict[str, float]:
        """Without `njit`, which compiles only some of the programs."""
        ways = [way for way in WAYS if way != "njit" and self.programs]
        return {x: statistics.geometric_mean(y.over_numpy(x) for y in self.programs) for x in ways}

    def families(self) -> dict[str, list[Row]]:
        return {row.kind: [x for x in self.ops if x.kind == row.kind] for row in self.ops}


def mean_speed_up(rows: Iterable[Row]) -> float:
    return statistics.geometric_mean(row.speed_up() for row in rows)


def libraries(rows: Iterable[Row]) -> list[str]:
    """Those that ran any of the rows, with fastops first."""
    return list(dict.fromkeys(["fastops", *(library for row in rows for library in row.seconds)]))


def figure(x: float | None) -> str:
    """Two digits, or more before the point."""
    if x is None:
        return ""
    return f"{x:,.0f}" if x >= 9.95 else f"{x:#.2g}"


def times(row: Row, columns: Iterable[str], unit: float) -> list[str]:
    return [figure(row.seconds[x] / unit) if x in row.seconds else "" for x in columns]


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    name = names[0] if names else platform.machine()
    vectors = f"{8 * target.register_bytes()}-bit vectors"
    return (
        f"{name} ({cpu().name}, {vectors}), {fo.get_num_threads()} threads on {os.cpu_count()} CPUs"
    )


def table(words: Sequence[str], numbers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Columns of words, and then columns of numbers."""
    head, *body = (f"| {' | '.join(cells)} |" for cells in [[*words, *numbers], *rows])
    return "\n".join([head, "|" + "---|" * len(words) + "--:|" * len(numbers), *body])


def programs_section(results: Results) -> list[str]:
    rows = [
        [f"`{x.name}`", x.kind, *times(x, ["NumPy"], 1e-3), *map(figure, map(x.over_numpy, WAYS))]
        for x in results.programs
    ]
    means = (f"**{figure(mean)}**" for mean in results.program_means().values())
    rows.append(["**geometric mean**", "", "", *means, ""])
    return [
        "## Whole NumPy programs",
        "Speed-ups over NumPy of [unchanged programs](../asv_bench/benchmarks/programs.py). The "
        "last column is Numba's own `@njit`, and is empty where that cannot compile the program.",
        table(["Program", "Kind"], ["NumPy, ms", *WAYS.values()], rows),
    ]


def models_section(results: Results) -> list[str]:
    columns = libraries(results.models)
    rows = [
        [x.name, x.kind, *times(x, columns, 1e-3), figure(x.speed_up())] for x in results.models
    ]
    return [
        "## Exported models",
        "Milliseconds for one call of [models](../asv_bench/benchmarks/models.py) from "
        "`transformers`, with random float32 weights and fixed shapes. PyTorch runs them eagerly. "
        "The speed-up is over the fastest peer.",
        table(["Model", "Input"], [*columns, "Speed-up"], rows),
    ]


def ops_section(results: Results) -> list[str]:
    summary, columns = [], libraries(results.ops)
    for family, rows in results.families().items():
        worst = min(rows, key=Row.speed_up)
        words = family, f"{worst.name}, against {worst.fastest_peer()}"
        summary.append([*words, figure(worst.speed_up()), figure(mean_speed_up(rows))])
    cases = [[x.name, *times(x, columns, 1e-6), figure(x.speed_up())] for x in results.ops]
    return [
        "## Ops by family",
        "Speed-ups over the fastest peer of [each case](../asv_bench/benchmarks/families.py). Most "
        "cases have one to three million elements, in float32 but for the statistics. NumPy's "
        "column includes `scipy.special`. JAX runs under `jit`, and PyTorch eagerly.",
        table(["Family", "Worst case"], ["Its speed-up", "Geometric mean"], summary),
        "<details><summary>Every case, in microseconds</summary>",
        table(["Case"], [*columns, "Speed-up"], cases),
        "</details>",
    ]


def tables(results: Results) -> str:
    peers = ", ".join(f"{peer} {version(package)}" for peer, package in results.peers.items())
    system = f"{platform.system()} and Python {platform.python_version()}"
    parts = [f"Measured on {hardware()}, with {system}. The peers were {peers}."]
    parts += programs_section(results) if results.programs else []
    parts += models_section(results) if results.models else []
    parts += ops_section(results) if results.ops else []
    wrap = textwrap.TextWrapper(120, break_long_words=False, break_on_hyphens=False).fill
    return "\n\n".join(part if part.startswith("|") else wrap(part) for part in parts)


def text(x: float, y: float, words: str, anchor: str = "start", weight: str = "normal") -> str:
    style = f'text-anchor="{anchor}" font-weight="{weight}"'
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{html.escape(words)}</text>'


def bars(results: Results) -> dict[str, dict[str, float]]:
    """Each group's title, and its bars."""
    runtimes = libraries(results.models)[1:]
    runtimes = f"{'the faster of ' * (len(runtimes) > 1)}{' and '.join(runtimes)}"
    groups = {
        f"{len(results.programs)} whole NumPy programs, over NumPy": {
            WAYS[way].replace("`", ""): mean for way, mean in results.program_means().items()
        },
        f"Exported models, over {runtimes}": {x.name: x.speed_up() for x in results.models},
        f"Ops, over the fastest of {', '.join(libraries(results.ops)[1:])}": {
            family: mean_speed_up(rows) for family, rows in results.families().items()
        },
    }
    return {title: group for title, group in groups.items() if group}


def chart(results: Results) -> str:
    groups, parts, y = bars(results), [], 0
    unit = LONGEST_BAR / max([1, *(x for group in groups.values() for x in group.values())])
    for title, group in groups.items():
        parts.append(text(0, y + 18, title, weight="bold"))
        top = y = y + 28
        for name, speed_up in group.items():
            length, label = unit * speed_up, figure(speed_up) + TIMES.strip()
            parts += [
                text(LABELS - 8, y + 12, name, anchor="end"),
                f'<rect x="{LABELS}" y="{y}" width="{length:.0f}" height="{BAR}" fill="{BLUE}"/>',
                text(LABELS + max(length, unit) + 6, y + 12, label, weight="bold"),
            ]
            y += ROW
        parts.append(f'<rect x="{LABELS + unit:.0f}" y="{top - 3}" width="1" height="{y - top}"/>')
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 48}">',
        f'<g font-family="Helvetica, Arial, sans-serif" font-size="14" fill="{INK}">',
        *parts,
        text(0, y + 20, "The line is the peer's speed. Programs and ops are geometric means."),
        text(0, y + 40, hardware()),
        "</g>",
        "</svg>\n",
    ]
    return "\n".join(lines)


def files(results: Results) -> dict[Path, str]:
    """The new text of the page and of the chart."""
    page = DOCS / "performance.md"
    before, rest = page.read_text(encoding="utf-8").split(BEGIN)
    _, after = rest.split(END)
    return {
        page: f"{before}{BEGIN}\n\n{tables(results)}\n\n{END}{after}",
        DOCS / "speed.svg": chart(results),
    }
