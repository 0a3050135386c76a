"""Fit the coefficients and derive the long constants of fastops' math.

    python ci/fit.py [FAMILY ...]           write fastops/_simd/math/coefficients/FAMILY.py
    python ci/fit.py --check [FAMILY ...]   fail if a written module is out of date

A family is a script ci/fits/FAMILY.py whose `constants()` yields (name, value) pairs, made with
the functions of ci/fits/__init__.py. A value is a number, a `Fit` or a sequence of values.

    from mpmath import mp
    from fits import PRECISIONS, Constants, polynomial, split

    def constants() -> Constants:
        for p, degree in zip(PRECISIONS, (3, 6), strict=True):
            # sin(x) = x + x**3 P(x**2). The weight turns P's error into sin's relative error.
            sine = lambda z: (mp.sinc(mp.sqrt(z)) - 1) / z
            yield f"SIN_{p.name}", polynomial(sine, 0, 0.62, degree, p, weight=lambda z: z)
            yield f"PI_{p.name}", split(mp.pi, p, parts=3)

This gives SIN_F32, PI_F32, SIN_F64 and PI_F64. Coefficients start with the constant term.
"""

import argparse
import importlib
import pkgutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import fits

GENERATED = Path(__file__).resolve().parents[1] / "fastops" / "_simd" / "math" / "coefficients"
FAMILIES = [module.name for module in pkgutil.iter_modules(fits.__path__)]


def literal(value: Any) -> str:
    if isinstance(value, int):
        return hex(value) if value > 0xFFFF else str(value)
    if isinstance(value, tuple | list):
        return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
    return repr(float(value))


def render(family: str) -> str:
    lines = [f'"""Written by ci/fit.py from ci/fits/{family}.py. Do not edit."""', ""]
    for name, value in importlib.import_module(f"fits.{family}").constants():
        if isinstance(value, fits.Fit):
            lines.append(f"# {value.summary}")
            print(f"{name}: {value.summary}")
        lines.append(f"{name} = {literal(value)}")
    formatter = [sys.executable, "-m", "ruff", "format", "--stdin-filename", GENERATED / "new.py"]
    return subprocess.check_output(formatter, input="\n".join(lines), text=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=", ".join(FAMILIES))
    parser.add_argument("--check", action="store_true", help="compare instead of writing")
    options = parser.parse_args()
    for family in options.families or FAMILIES:
        if family not in FAMILIES:
            parser.error(f"no family named {family}")
        path, source = GENERATED / f"{family}.py", render(family)
        if not options.check:
            path.write_text(source)
        elif not path.exists() or path.read_text() != source:
            sys.exit(f"{path} is out of date: run python ci/fit.py {family}")


if __name__ == "__main__":
    main()
