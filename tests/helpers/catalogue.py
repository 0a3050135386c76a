"""The catalogue of ops: each one's torch reference and its entries in torch's op_db."""

import csv
import operator
import os
import re
from pathlib import Path
from typing import NamedTuple

import fastops as fo


class Row(NamedTuple):
    name: str
    family: str
    alias_of: str
    reference: str
    opinfo: str

    @property
    def ours(self):
        return operator.attrgetter(self.name)(fo)

    @property
    def torchs(self):
        import torch  # only now, since ci/race.py keeps it out of the process that times fastops

        return operator.attrgetter(self.reference.removeprefix("torch."))(torch)


with Path(__file__).with_suffix(".tsv").open() as file:
    ROWS = {row["name"]: Row(**row) for row in csv.DictReader(file, delimiter="\t")}


def family(*names):
    return [name for name, row in ROWS.items() if row.family in names]


POINTWISE = family("elementwise", "comparison", "activation", "special")


# These are slow to compile, and differ from one another in nothing but the formula.
LONG_FORMULAS = [name for name in ROWS if re.search("airy|bessel_[jyk]|_polynomial_", name)]
_STAND_INS = "special.bessel_y1", "special.legendre_polynomial_p"


def with_stand_ins(names):
    """For tests over many dtypes. Outside the long run, two long formulas stand for the rest."""
    if os.environ.get("FASTOPS_LONG_RUN"):
        return names
    return [name for name in names if name not in LONG_FORMULAS or name in _STAND_INS]
