"""Files as users have them load alike, and any other gets a quick error."""

import contextlib
import json
import random
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch
from exporting import Function, assert_agrees, edited, entries_of, exported, loaded, zipped
from torch import nn

import fastops as fo
from fastops._export import formulas, reader

GRAPH, WEIGHTS = "models/model.json", "data/weights/model_weights_config.json"


@pytest.fixture(scope="module")
def module():
    torch.manual_seed(0)
    first, second = nn.Linear(4, 4), nn.Linear(4, 4)
    second.weight = first.weight

    def forward(m, x):
        return m.second(m.first(x).relu_())[1:].reshape(x.shape[0] - 1, 2, 2)

    return Function(forward, first=first, second=second)


@pytest.fixture(scope="module")
def content(module):
    return exported(module, torch.ones(5, 4), dynamic={"args": ({0: torch.export.Dim.AUTO},)})


@pytest.fixture
def path(content, tmp_path):
    (path := tmp_path / "model.pt2").write_bytes(content)
    return path


def python(*words, check=True):
    command = [sys.executable, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, check=check)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("folder", ["", "a/b/"])
def test_a_renamed_and_rezipped_file_loads(module, content, tmp_path, folder, compression):
    (path := tmp_path / "other.zip").write_bytes(zipped(entries_of(content), folder, compression))
    assert_agrees(fo.export.load(path), module, torch.randn(6, 4))


def test_weights_are_mapped_and_tied_ones_shared(path):
    tensors = fo.export.load(str(path))._program._tensors.values()
    first, second = (x for x in tensors if x.ndim == 2)
    assert np.shares_memory(first, second)
    assert not (first.flags.writeable or first.base.flags.owndata)


def test_a_precompiled_model_runs_without_torch_or_a_compile(path, tmp_path, monkeypatch):
    python("-m", "fastops", "precompile", path, "--cache-dir", tmp_path / "kernels")
    monkeypatch.setenv("FASTOPS_CACHE_DIR", str(tmp_path / "kernels"))
    code = (
        "import logging, sys, numpy, fastops; logging.basicConfig(level='INFO');"
        "result = fastops.export.load(sys.argv[1])(numpy.ones((5, 4), 'f'));"
        "print(result.shape, 'torch' in sys.modules)"
    )
    done = python("-c", code, path)
    assert (done.stdout.strip(), done.stderr) == ("(4, 2, 2) False", "")


def test_inspect_describes_a_model(content, path):
    printed = python("-m", "fastops", "inspect", path).stdout
    for part in "args_0", "float32 [s", "aten.linear.default", "unsupported: none":
        assert part in printed
    path.write_bytes(edited(content, GRAPH, lambda x: nodes_in(x)[1].update(target="os.system")))
    done = python("-m", "fastops", "inspect", path, check=False)
    assert done.returncode == 1 and done.stdout.endswith("unsupported:\n  os.system\n")


def nodes_in(document):
    return document["graph_module"]["graph"]["nodes"]


def with_weight(content, **changes):
    def edit(document):
        entry = document["config"]["first.weight"]
        (entry if changes.keys() <= entry.keys() else entry["tensor_meta"]).update(changes)

    return edited(content, WEIGHTS, edit)


def flipped(content):
    at = content.index(entries_of(content)["data/weights/weight_0"])
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


def nested(content):
    def edit(document):
        graph = document["graph_module"]["graph"]
        for _ in range(reader.MOST_NESTING + 1):
            argument = {"name": "", "arg": {"as_graph": {"graph": dict(graph)}}}
            graph["nodes"] = [{"target": "x", "inputs": [argument], "outputs": []}]
            graph["outputs"] = []

    return edited(content, GRAPH, edit)


def crowded(content):
    node = {"target": "x", "inputs": [], "outputs": []}
    return edited(content, GRAPH, lambda x: nodes_in(x).extend([node] * reader.MOST_NODES))


BAD_FILES = {
    "not a zip": lambda x: b"",
    "truncated": lambda x: x[: len(x) // 2],
    "not one that torch.export.save wrote": lambda x: zipped({"data.pkl": b""}),
    "checksum": flipped,
    "deflate": lambda x: zipped(entries_of(x), compression=zipfile.ZIP_LZMA),
    "version 9": lambda x: edited(x, GRAPH, lambda y: y["schema_version"].update(major=9)),
    "pickled": lambda x: with_weight(x, use_pickle=True),
    "has no": lambda x: with_weight(x, path_name="../../x"),
    "past the end": lambda x: with_weight(x, storage_offset={"as_int": 1}),
    "negative": lambda x: with_weight(x, strides=[{"as_int": -4}, {"as_int": 1}]),
    "nested too deeply": lambda x: zipped(entries_of(x) | {GRAPH: "[" * 100_000}),
    "nested more than": nested,
    "nodes": crowded,
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_refused_with_the_cause(content, path, cause):
    path.write_bytes(BAD_FILES[cause](content))
    with pytest.raises(ValueError, match=f"cannot load .*model.pt2: .*{cause}"):
        fo.export.load(path)


@pytest.mark.skipif(sys.platform != "linux", reason="it limits the address space")
def test_an_archive_that_unpacks_to_too_much_is_refused_under_a_memory_cap(content, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, entry in entries_of(content).items():
            archive.writestr(name, entry)
        archive.getinfo("data/weights/weight_0").file_size = 3 << 30
    code = (
        "import resource, sys, fastops; load = fastops.export.load;"
        "used = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize();"
        "resource.setrlimit(resource.RLIMIT_AS, (used + (1 << 29),) * 2); load(sys.argv[1])"
    )
    assert "unpacks to over 1 GiB" in python("-c", code, path, check=False).stderr


@pytest.mark.parametrize(
    "text", ["__import__('os')", "L['x'].__class__", "9**9**9", "'a' * 99", "(lambda: 1)()", "[1]"]
)
def test_a_formula_is_only_arithmetic(text):
    with pytest.raises(ValueError, match=r"formula|size"):
        formulas.evaluate(text, {"x": np.ones(2)})


def places_in(tree):
    for key, x in tree.items() if isinstance(tree, dict) else enumerate(tree):
        if key not in ("metadata", "device"):
            yield tree, key
            yield from places_in(x) if isinstance(x, dict | list) else ()


def test_mutated_files_run_or_raise(content):
    """Anything else, such as an internal error or a crash, fails."""
    rng, entries, ran = random.Random(0), entries_of(content), 0
    values = None, -1, 0, 1, 3, 2**40, 2**70, 1.5, "", "x", [], {}, [[]], True
    for _ in range(1500):
        if rng.random() < 0.2:
            damaged = bytearray(content)
            damaged[-rng.randrange(1, 1500)] = rng.randrange(256)
        else:
            document = json.loads(entries[name := rng.choice([GRAPH, GRAPH, WEIGHTS])])
            (tree, key), (other, other_key) = rng.sample(list(places_in(document)), 2)
            tree[key] = rng.choice([*values, *[json.loads(json.dumps(other[other_key]))] * 4])
            damaged = zipped(entries | {name: json.dumps(document)})
        try:
            model = loaded(damaged)
        except (ValueError, NotImplementedError):
            continue
        with contextlib.suppress(ValueError, TypeError, IndexError):
            model(np.ones((5, 4), np.float32))
            ran += 1
    assert 100 < ran < 1000
