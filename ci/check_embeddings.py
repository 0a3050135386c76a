"""Compare examples/embed_sentences.py with the `transformers` model, and with --time race them.

python ci/check_embeddings.py [--time]
"""

import argparse
import multiprocessing
import statistics
import sys
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parents[1]
sys.path[:0] = [str(ROOT), str(ROOT / "examples")]

TOLERANCE = 1e-4
SHAPES = {(8, 128): 10, (1, 16): 100}  # sentences by tokens, and the calls in a round
ROUNDS = 4


def ours(sentences: list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    from embed_sentences import MODEL, Encoder, locate

    encoder = Encoder(locate(MODEL))
    tokens, present = encoder.tokenize(sentences)
    found = tokens, present, encoder.token_states(tokens, present), encoder(sentences)
    if "torch" in sys.modules:
        raise RuntimeError("the example imported torch")
    return found


def torch_model(folder: Path) -> Callable[[np.ndarray, np.ndarray], tuple[Any, Any]]:
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    model = transformers.AutoModel.from_pretrained(folder).eval()

    @torch.inference_mode()
    def run(tokens: np.ndarray, present: np.ndarray) -> tuple[Any, Any]:
        mask = torch.from_numpy(present)
        states = model(torch.from_numpy(tokens), attention_mask=mask).last_hidden_state
        means = (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return states.numpy(), torch.nn.functional.normalize(means).numpy()

    return run


def median_seconds(library: str, folder: Path) -> list[float]:
    if library == "torch":
        run = torch_model(folder)
    else:
        from embed_sentences import Encoder

        run = Encoder(folder).embed
    medians = []
    for shape, calls in SHAPES.items():
        inputs = np.random.default_rng(0).integers(1000, 30_000, shape), np.ones(shape, bool)
        times = timeit.repeat(lambda inputs=inputs: run(*inputs), number=1, repeat=calls + 3)
        medians.append(statistics.median(times[3:]))
    return medians


def in_own_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def race(folder: Path) -> None:
    rounds = [
        [in_own_process(median_seconds, library, folder) for library in ("fastops", "torch")]
        for _ in range(ROUNDS)
    ]
    for shape, (own, peer) in zip(SHAPES, np.min(rounds, axis=0).T * 1e3, strict=True):
        print(f"{shape} tokens: fastops {own:.2f} ms, torch {peer:.2f} ms: {peer / own:.2f}x")


def main() -> int:
    from embed_sentences import MODEL, SENTENCES, locate

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--time", action="store_true")
    timed, folder = parser.parse_args().time, locate(MODEL)
    if timed:
        race(folder)
    sentences = [*SENTENCES, "", "Naïve café, 東京!", " ".join(SENTENCES) * 20]
    tokens, present, states, vectors = in_own_process(ours, sentences)
    their_states, their_vectors = torch_model(folder)(tokens, present)
    errors = abs(states - their_states)[present].max(), abs(vectors - their_vectors).max()
    print("largest difference: {:.1e} in token states, {:.1e} in embeddings".format(*errors))
    return 0 if all(error <= TOLERANCE for error in errors) else 1


if __name__ == "__main__":
    sys.exit(main())
