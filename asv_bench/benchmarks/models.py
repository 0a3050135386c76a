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
        script = runpy.run_path(str(EXAMPLE))
        self.op = script["Encoder"](script["locate"](script["MODEL"])).embed
        tokens = np.random.default_rng(0).integers(1000, 30_000, shape)
        self.arguments = tokens, np.ones(shape, bool)
        self.op(*self.arguments)


# A model of `transformers`, the settings that differ from its defaults, and its input's shape.
MODELS = {
    "ResNet-50": ("ResNetForImageClassification", {"num_labels": 1000}, (1, 3, 224, 224)),
    "MobileNetV2": ("MobileNetV2ForImageClassification", {"num_labels": 1000}, (1, 3, 224, 224)),
    "MiniLM": (
        "BertModel",
        {
            "hidden_size": 384,
            "intermediate_size": 1536,
            "num_attention_heads": 12,
            "num_hidden_layers": 6,
        },
        (8, 128),
    ),
    "DistilGPT2": ("GPT2LMHeadModel", {"n_layer": 6, "use_cache": False}, (2, 64)),
}


def example(name):
    """Images, or tokens."""
    shape, rng = MODELS[name][2], np.random.default_rng(0)
    if len(shape) == 4:
        return rng.standard_normal(shape, np.float32)
    return rng.integers(1000, 30_000, shape)


def module(name):
    """The model in PyTorch, with random weights. It returns its first result alone."""
    import torch
    import transformers

    class FirstResult(torch.nn.Module):
        def __init__(self, model):
            super().__init__()
            self.model = model

        def forward(self, x):
            return self.model(x)[0]

    torch.manual_seed(0)
    architecture = getattr(transformers, MODELS[name][0])
    model = FirstResult(architecture(architecture.config_class(**MODELS[name][1])))
    # Without statistics that fit the weights, the activations would vanish or explode.
    for layer in model.eval().requires_grad_(False).modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.train().momentum = 1.0
    model(torch.from_numpy(example(name)))
    return model.eval()


class Exported(_Timed):
    """Exported by PyTorch, and run without it."""

    params = (list(MODELS),)
    param_names = ["model"]

    def setup(self, name):
        import torch

        self.arguments = (example(name),)
        program = torch.export.export(module(name), (torch.from_numpy(*self.arguments),))
        torch.export.save(program, file := io.BytesIO())
        self.op = fo.export.load(io.BytesIO(file.getvalue()))
        self.op(*self.arguments)
