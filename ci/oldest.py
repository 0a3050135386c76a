"""Print the oldest release that pyproject.toml allows of each dependency, as pip requirements."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirement in project["dependencies"]:
    print(re.sub(r">=([\d.]+)[^;]*", r"==\1", requirement))
