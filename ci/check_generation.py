"""Run the two GPT-2 examples, and compare the text with that of `transformers`.

python ci/check_generation.py
"""

import subprocess
import sys
import tempfile
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"
sys.path.insert(0, str(EXAMPLES))

import export_gpt2  # noqa: E402

PROMPT, TOKENS = "In the beginning of the last century, scientists", 30


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        export_gpt2.export(Path(folder))
        command = [
            sys.executable,
            EXAMPLES / "generate_text.py",
            folder,
            PROMPT,
            f"--tokens={TOKENS}",
        ]
        ours = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    tokenizer = export_gpt2.AutoTokenizer.from_pretrained(export_gpt2.MODEL)
    model = export_gpt2.AutoModelForCausalLM.from_pretrained(export_gpt2.MODEL)
    (tokens,) = model.generate(**tokenizer(PROMPT, return_tensors="pt"), max_new_tokens=TOKENS)
    theirs = tokenizer.backend_tokenizer.decode(tokens.tolist()).rstrip()
    print(ours)
    if ours.rpartition("\n\n")[0] != theirs:
        print(f"transformers gives:\n{theirs}")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
