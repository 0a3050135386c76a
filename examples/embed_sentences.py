"""Embed sentences with a BERT model on fastops alone, and print their similarities.

python examples/embed_sentences.py [--model NAME_OR_FOLDER] [SENTENCE ...]
"""

import argparse
import json
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import fastops as fo

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
FILES = ("config.json", "model.safetensors", "tokenizer.json")
SENTENCES = (
    "A cat is asleep on the sofa.",
    "The kitten naps on a couch.",
    "Interest rates rose again in March.",
    "The central bank has made borrowing dearer.",
)
BATCH = 32  # sentences at a time, which bounds the memory


class Affine(NamedTuple):
    weight: np.ndarray
    bias: np.ndarray


class Layer(NamedTuple):
    query_key_value: Affine  # three products as one
    attended: Affine
    attended_norm: Affine
    widen: Affine
    narrow: Affine
    narrow_norm: Affine


class Encoder:
    """BERT, with the mean over tokens and the unit length that sentence-transformers adds."""

    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "config.json").read_text())
        kind = config.get("model_type"), config.get("hidden_act")
        if kind != ("bert", "gelu"):
            raise ValueError(f"expected a bert model with gelu, got {kind[0]} with {kind[1]}")
        self.heads, self.eps = config["num_attention_heads"], config["layer_norm_eps"]
        tensors = load_file(folder / "model.safetensors")

        def tensor(name: str) -> np.ndarray:
            return tensors.pop(name).astype(np.float32, copy=False)

        def norm(name: str) -> Affine:
            return Affine(tensor(f"{name}.LayerNorm.weight"), tensor(f"{name}.LayerNorm.bias"))

        def dense(*names: str) -> Affine:
            """Transposed once here, a weight is read along its rows in every product."""
            weight, bias = (fo.cat([tensor(f"{x}.{p}") for x in names]) for p in Affine._fields)
            return Affine(fo.t_copy(weight), bias)

        def layer(name: str) -> Layer:
            return Layer(
                dense(*(f"{name}.attention.self.{x}" for x in ("query", "key", "value"))),
                dense(f"{name}.attention.output.dense"),
                norm(f"{name}.attention.output"),
                dense(f"{name}.intermediate.dense"),
                dense(f"{name}.output.dense"),
                norm(f"{name}.output"),
            )

        self.words = tensor("embeddings.word_embeddings.weight")
        self.positions = fo.add(  # every token is of type 0
            tensor("embeddings.position_embeddings.weight"),
            tensor("embeddings.token_type_embeddings.weight")[0],
        )
        self.input_norm = norm("embeddings")
        self.layers = [layer(f"encoder.layer.{n}") for n in range(config["num_hidden_layers"])]
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.enable_padding()
        self.tokenizer.enable_truncation(len(self.positions))

    def __call__(self, sentences: list[str]) -> np.ndarray:
        """One row of unit length for each sentence."""
        batches = (sentences[start : start + BATCH] for start in range(0, len(sentences), BATCH))
        return fo.cat([self.embed(*self.tokenize(batch)) for batch in batches])

    def tokenize(self, sentences: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Padded rows of token numbers, and which of them are not padding."""
        encoded = self.tokenizer.encode_batch(sentences)
        tokens = np.array([each.ids for each in encoded])
        return tokens, np.array([each.attention_mask for each in encoded], bool)

    def embed(self, tokens: np.ndarray, present: np.ndarray) -> np.ndarray:
        return unit_mean(self.token_states(tokens, present), present)

    def token_states(self, tokens: np.ndarray, present: np.ndarray) -> np.ndarray:
        count, length = tokens.shape
        words = fo.embedding(tokens, self.words)
        x = normalized_sum(words, self.positions[:length], *self.input_norm, self.eps)
        x = fo.flatten(x, 0, 1)
        mask = None if fo.all(present) else fo.view(present, (count, 1, 1, length))
        for layer in self.layers:
            stacked = fo.view(project(x, layer.query_key_value), (count, length, 3, self.heads, -1))
            heads = fo.scaled_dot_product_attention(*fo.permute(stacked, (2, 0, 3, 1, 4)), mask)
            attended = project(fo.reshape(fo.transpose(heads, 1, 2), x.shape), layer.attended)
            x = normalized_sum(attended, x, *layer.attended_norm, self.eps)
            wide = fo.addmm_activation(layer.widen.bias, x, layer.widen.weight, use_gelu=True)
            x = normalized_sum(project(wide, layer.narrow), x, *layer.narrow_norm, self.eps)
        return fo.view(x, (count, length, -1))


@fo.fuse
def normalized_sum(
    x: np.ndarray, y: np.ndarray, weight: np.ndarray, bias: np.ndarray, eps: float
) -> np.ndarray:
    return fo.layer_norm(fo.add(x, y), weight.shape, weight, bias, eps)


@fo.fuse
def unit_mean(states: np.ndarray, present: np.ndarray) -> np.ndarray:
    totals = fo.sum(fo.mul(states, fo.unsqueeze(present, -1)), 1)  # the mean has this direction
    return fo.div(totals, fo.linalg.vector_norm(totals, dim=1, keepdim=True))


def project(x: np.ndarray, dense: Affine) -> np.ndarray:
    return fo.addmm(dense.bias, x, dense.weight)


def locate(model: str) -> Path:
    """A folder with the model's files, downloaded first if `model` is a name on the Hub."""
    if Path(model).is_dir():
        return Path(model)
    return Path(snapshot_download(model, allow_patterns=list(FILES)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sentences", nargs="*", default=list(SENTENCES), metavar="SENTENCE")
    parser.add_argument("--model", default=MODEL, help=f"a name or a folder with {FILES}")
    arguments = parser.parse_args()
    try:
        encoder = Encoder(locate(arguments.model))
    except Exception as error:  # the tokenizer raises nothing narrower
        sys.exit(f"cannot load {arguments.model}: {type(error).__name__}: {error}")
    vectors = encoder(arguments.sentences)
    for similarities, sentence in zip(
        fo.linear(vectors, vectors), arguments.sentences, strict=True
    ):
        print(*(f"{value:5.2f}" for value in similarities), "", sentence)


if __name__ == "__main__":
    main()
