"""`help` shows an example for each of the most used functions."""

import doctest
import operator
import pydoc
import re

import numpy as np
import pytest

import fastops as fo
from fastops._core.advice import ADVICE

MOST_USED = """
    asarray accelerate fuse export.load infer stats.move_mean stats.group_nanmean
    add mul div exp log where clamp sigmoid relu gelu softmax layer_norm cross_entropy
    sum mean var max argmax cumsum sort topk matmul linear einsum conv2d max_pool2d
    scaled_dot_product_attention linalg.solve fft.rfft cat gather embedding randn
""".split()


@pytest.mark.parametrize("name", MOST_USED)
def test_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = operator.attrgetter(name)(fo).__doc__
    example = doctest.DocTestParser().get_doctest(text, {"np": np, "fo": fo}, name, None, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example)
    assert attempted
    assert not failed


@pytest.mark.parametrize("name", MOST_USED)
def test_does_not_spell_out_numpys_aliases(name):
    assert "_SupportsArray" not in pydoc.render_doc(operator.attrgetter(name)(fo))


@pytest.mark.parametrize("name", ADVICE)
def test_a_missing_name_says_what_to_use(name):
    with pytest.raises(AttributeError, match=f"no attribute '{name}'; ") as caught:
        getattr(fo, name)
    for module, path in re.findall(r"\b(fastops|numpy)\.([\w.]+)", str(caught.value)):
        operator.attrgetter(path)(fo if module == "fastops" else np)
