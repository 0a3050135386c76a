"""Export one step of distilgpt2 with its KV cache, for `generate_text.py`. This needs PyTorch.

python examples/export_gpt2.py FOLDER
"""

import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "distilbert/distilgpt2"
LONGEST = 128  # tokens in the cache


class Step(torch.nn.Module):
    """From some new tokens to the logits of the next. The buffers remember the earlier ones."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.body, self.head, config = model.transformer, model.lm_head, model.config
        self.heads = config.n_head
        for layer in range(config.n_layer):
            cache = torch.zeros(2, self.heads, LONGEST, config.n_embd // self.heads)
            self.register_buffer(f"cache_{layer}", cache)
        self.register_buffer("length", torch.tensor(0))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        positions = self.length + torch.arange(tokens.shape[0])
        is_visible = torch.arange(LONGEST) <= positions[:, None]
        x = self.body.wte(tokens) + self.body.wpe(positions)
        for layer, block in enumerate(self.body.h):
            cache = self.get_buffer(f"cache_{layer}")
            parts = block.attn.c_attn(block.ln_1(x)).unflatten(1, (3, self.heads, -1))
            parts = parts.permute(1, 2, 0, 3)
            cache.index_copy_(2, positions, parts[1:])
            attended = F.scaled_dot_product_attention(parts[0], cache[0], cache[1], is_visible)
            x = x + block.attn.c_proj(attended.transpose(0, 1).flatten(1))
            x = x + block.mlp(block.ln_2(x))
        self.length += tokens.shape[0]
        return self.head(self.body.ln_f(x[-1]))


def export(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    step = Step(AutoModelForCausalLM.from_pretrained(MODEL)).eval()
    count = torch.export.Dim("count", max=LONGEST)
    with torch.no_grad():
        program = torch.export.export(step, (torch.arange(5),), dynamic_shapes=[{0: count}])
    torch.export.save(program, folder / "step.pt2")
    AutoTokenizer.from_pretrained(MODEL).backend_tokenizer.save(str(folder / "tokenizer.json"))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    export(Path(sys.argv[1]))
