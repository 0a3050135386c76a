"""Exporting a small torch module, and comparing the loaded model with it."""

import copy
import io
import json
import warnings
import zipfile

import numpy as np
import torch
from torch.utils import _pytree as pytree

import fastops as fo


class Function(torch.nn.Module):
    """`function(module, *args)` as a module with these parts. A tensor becomes a buffer."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            is_buffer = type(part) is torch.Tensor
            (self.register_buffer if is_buffer else self.__setattr__)(name, part)

    def forward(self, *args, **kwargs):
        return self.function(self, *args, **kwargs)


def exported(module, *args, decompose=False, dynamic=None, **kwargs):
    """The bytes of the file."""
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        module, args, kwargs = copy.deepcopy((module.eval(), args, kwargs))
        program = torch.export.export(module, args, kwargs, dynamic_shapes=dynamic)
        torch.export.save(
            program.run_decompositions() if decompose else program, file := io.BytesIO()
        )
    return file.getvalue()


def loaded(content):
    return fo.export.load(io.BytesIO(content))


def as_array(tensor):
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(fo.bfloat16).copy()
    return tensor.detach().numpy().copy()


def as_arrays(tree):
    return pytree.tree_map_only(torch.Tensor, as_array, tree)


def assert_same(got, want):
    """To a few hundred roundings of the largest value, or a few of a half type."""
    (gots, spec), (wants, wanted_spec) = pytree.tree_flatten(got), pytree.tree_flatten(want)
    assert spec == wanted_spec
    for ours, theirs in zip(gots, as_arrays(wants), strict=True):
        if not isinstance(theirs, np.ndarray):
            assert (type(ours), ours) == (type(theirs), theirs)
            continue
        assert (type(ours), ours.dtype, ours.shape) == (np.ndarray, theirs.dtype, theirs.shape)
        share = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 2e-5}.get(theirs.dtype.name, 1e-12)
        ours, theirs = ours.astype(float), theirs.astype(float)
        largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=share * largest)


def assert_agrees(model, module, *args, **kwargs):
    """In the results, and in what the call leaves in its arguments."""
    ours = as_arrays((args, kwargs))
    theirs = copy.deepcopy((args, kwargs))
    with torch.no_grad():
        assert_same(model(*ours[0], **ours[1]), module.eval()(*theirs[0], **theirs[1]))
    assert_same(ours, theirs)


def entries_of(content):
    """Each entry's bytes, by its name within the archive's folder."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def zipped(entries, folder="model/", compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        for name, content in entries.items():
            archive.writestr(folder + name, content)
    return file.getvalue()


def edited(content, name, edit):
    """The file after `edit(document)` has changed one of its JSON documents."""
    entries = entries_of(content)
    edit(document := json.loads(entries[name]))
    return zipped(entries | {name: json.dumps(document)})
