"""Run the shell commands of the README and the docs, each page in a fresh clone of HEAD.

python ci/check_commands.py [PAGE ...]
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
EMPTY_COMMIT = "git -c user.name=ci -c user.email=ci commit --quiet --allow-empty -m".split()
# The timing commands need only finish: a noisy figure must not fail the check.
PRELUDE = """
asv() { if [ "$1" = continuous ]; then command asv "$@" --factor 100; else command asv "$@"; fi; }
python() {
    case "$1" in
        ci/compare.py) command python "$@" --quick ;;
        ci/race.py) command python "$@" | grep --before-context 1000 ^behind: ;;
        *) command python "$@" ;;
    esac
}
"""


def commands(page: Path) -> str:
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
    return "".join(x for x in blocks if "bin/pytest" not in x)  # .ci/run starts with that one


def succeed(script: str) -> bool:
    with tempfile.TemporaryDirectory() as home:  # asv describes the machine in $HOME
        clone = Path(home, "fastops")
        subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
        subprocess.run(["git", "checkout", "--quiet", "-B", "main"], cwd=clone, check=True)
        for _ in range(2):  # a history for asv, whatever this checkout has of the real one
            subprocess.run([*EMPTY_COMMIT, "Nothing"], cwd=clone, check=True)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = {**os.environ, "HOME": home, "PATH": path}
        shell = ["bash", "-e", "-c", f"{PRELUDE}\n{script}"]
        return not subprocess.run(shell, cwd=clone, env=environment, check=False).returncode


def main() -> int:
    pages = [*map(Path, sys.argv[1:])] or [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for page in pages:
        if script := commands(page):
            print(f"-- {page.name}", flush=True)
            if not succeed(script):
                print(f"{page.name}: a command failed")
                return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
