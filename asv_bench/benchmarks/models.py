"""Whole models."""

import io
import runpy
from pathlib import Path

import numpy as np

import fastops as fo

from .common import _Timed

EXAMPLE = Path(__file__).parents[2] / "examples/embed_sentences.py"


class Sentences(_Timed):
    """That of examples/embed_sentences.py. Its weights come from the Hugging Face Hub."""

    params = ([(8, 128), (1, 16)],)
    param_names = ["sentences and tokens"]

    def setup(self, shape):
        example = runpy.run_path(str(EXAMPLE))
        self.op = example["Encoder"](example["locate"](example["MODEL"])).embed
        tokens = np.random.default_rng(0).integers(1000, 30_000, shape)
        self.arguments = tokens, np.ones(shape, bool)
        self.op(*self.arguments)


class Exported(_Timed):
    """Small models of each kind, exported by PyTorch and run without it."""

    params = (["bottleneck", "separable", "transformer"],)
    param_names = ["model"]

    def setup(self, name):
        import torch

        module, shape = _module(name)
        example = torch.randn(shape)
        with torch.no_grad():
            program = torch.export.export(module.eval(), (example,))
        torch.export.save(program, file := io.BytesIO())
        self.op, self.arguments = fo.export.load(io.BytesIO(file.getvalue())), (example.numpy(),)
        self.op(*self.arguments)


def _module(name):
    from torch import nn

    def layer(inputs, outputs, size, groups=1):
        convolution = nn.Conv2d(inputs, outputs, size, padding=size // 2, groups=groups)
        return convolution, nn.BatchNorm2d(outputs), nn.ReLU()

    if name == "transformer":
        layers = nn.TransformerEncoderLayer(384, 6, 1536, activation="gelu", batch_first=True)
        return layers, (2, 64, 384)
    if name == "bottleneck":
        layers = *layer(512, 128, 1), *layer(128, 128, 3), *layer(128, 512, 1)
        return nn.Sequential(*layers), (1, 512, 28, 28)
    layers = *layer(24, 144, 1), *layer(144, 144, 3, 144), *layer(144, 24, 1)
    return nn.Sequential(*layers), (1, 24, 56, 56)
