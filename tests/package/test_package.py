"""The commands, the example and the docs' code and links, run as a user would."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
from skimage import data, io
from support import ROOT, run_python

from fastops._cli.bench import CASES


def run(*arguments):
    command = [sys.executable, *map(str, arguments)]
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    return subprocess.run(
        command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False
    )


def test_info():
    report = run("-m", "fastops", "info").stdout
    for label in ("CPU features", "threading layer", "threads", "cache"):
        assert re.search(rf"^{label} +\S", report, re.MULTILINE)


def test_bench_checks_every_result():
    finished = run("-m", "fastops", "bench")
    assert finished.returncode == 0
    assert "torch" in finished.stdout
    assert finished.stdout.count(" ok\n") == len(CASES) + 3  # the program runs in three ways


@pytest.mark.parametrize("picture", ["rgba", "grey", "16-bit", "missing"])
def test_srgb_example_on_a_file(tmp_path, picture):
    rgb, path = data.astronaut()[:90, :70], tmp_path / "picture.tif"
    pictures = {
        "rgba": np.dstack([rgb, rgb[..., 0]]),
        "grey": rgb[..., 0],
        "16-bit": rgb * np.uint16(257),
    }
    if picture in pictures:
        io.imsave(path, pictures[picture], check_contrast=False)
    finished = run("examples/srgb_to_lab.py", path)
    assert finished.returncode == (picture == "missing")
    assert "70 x 90 pixels" in finished.stdout or "cannot read" in finished.stderr


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def python_in(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))


@pytest.mark.parametrize("page", [x for x in PAGES if python_in(x)], ids=lambda page: page.name)
def test_code_in_the_docs_runs(page):
    assert run_python(python_in(page) + "\nprint('done')").endswith("done")


def links_in(page):
    """Each link's file and heading."""
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose)
    return [((page.parent / (path or page.name)).resolve(), anchor) for path, anchor in targets]


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in links_in(page):
        assert path.exists()
        assert not anchor or anchor in anchors_in(path)


def test_the_readme_links_to_every_page():
    readme, *manual = PAGES
    assert {page.resolve() for page in manual} <= {path for path, _ in links_in(readme)}
