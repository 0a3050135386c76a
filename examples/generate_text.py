"""Continue a prompt with the model that `export_gpt2.py` wrote, without PyTorch.

python examples/generate_text.py FOLDER [PROMPT] [--tokens N]
"""

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from tokenizers import Tokenizer

import fastops as fo

PROMPT = "The best way to learn a new language is"


def greedy(model: fo.export.Model, prompt: list[int], count: int) -> Iterator[int]:
    model.reset()
    tokens = prompt
    for _ in range(count):
        tokens = [int(fo.argmax(model(tokens)))]
        yield tokens[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("prompt", nargs="?", default=PROMPT)
    parser.add_argument("--tokens", type=int, default=40)
    arguments = parser.parse_args()
    try:
        model = fo.export.load(arguments.folder / "step.pt2")
    except (OSError, ValueError) as error:
        sys.exit(f"{error}\nRun export_gpt2.py first.")
    tokenizer = Tokenizer.from_file(str(arguments.folder / "tokenizer.json"))
    prompt, room = tokenizer.encode(arguments.prompt).ids, model.state["cache_0"].shape[2]
    if not (prompt and 0 < arguments.tokens <= room - len(prompt)):
        sys.exit(f"Give a prompt and some tokens, {room} at most in all.")
    list(greedy(model, prompt, 2))  # plans the two shapes
    start = time.perf_counter()
    tokens = list(greedy(model, prompt, arguments.tokens))
    rate = len(tokens) / (time.perf_counter() - start)
    print(f"{tokenizer.decode(prompt + tokens).rstrip()}\n\n{rate:.0f} tokens a second")


if __name__ == "__main__":
    main()
