"""The sentence model of examples/embed_sentences.py. Its weights come from the Hugging Face Hub."""

import runpy
from pathlib import Path

import numpy as np

from .common import _Timed

EXAMPLE = Path(__file__).parents[2] / "examples/embed_sentences.py"


class Sentences(_Timed):
    params = ([(8, 128), (1, 16)],)
    param_names = ["sentences and tokens"]

    def setup(self, shape):
        example = runpy.run_path(str(EXAMPLE))
        self.op = example["Encoder"](example["locate"](example["MODEL"])).embed
        tokens = np.random.default_rng(0).integers(1000, 30_000, shape)
        self.arguments = tokens, np.ones(shape, bool)
        self.op(*self.arguments)
