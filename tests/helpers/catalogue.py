"""The catalogue of ops: each one's torch reference and its entries in torch's op_db."""

import csv
import operator
from pathlib import Path
from typing import NamedTuple

import torch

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
        return operator.attrgetter(self.reference.removeprefix("torch."))(torch)


with Path(__file__).with_suffix(".tsv").open() as file:
    ROWS = {row["name"]: Row(**row) for row in csv.DictReader(file, delimiter="\t")}


def family(*names):
    return [name for name, row in ROWS.items() if row.family in names]


POINTWISE = family("elementwise", "comparison", "activation", "special")
