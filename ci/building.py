"""The step of the package's build that compiles the shared runtime. `pyproject.toml` names it."""

import os
import subprocess
import sys
from pathlib import Path

from setuptools.command.build_py import build_py


class BuildWithRuntime(build_py):
    def run(self) -> None:
        super().run()
        root = Path(__file__).parents[1] if self.editable_mode else Path(self.build_lib)
        settings = {key: x for key, x in os.environ.items() if not key.startswith("NUMBA_")}
        settings |= {"NUMBA_CPU_NAME": "generic", "NUMBA_THREADING_LAYER": "workqueue"}
        command = [sys.executable, "-B", "-m", "fastops._cli.runtime"]
        if subprocess.run(command, cwd=root, env=settings, check=False).returncode:
            self.warn("the runtime was not prebuilt, so the first calls will compile it")
