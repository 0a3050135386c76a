"""`help` shows an example for each of the most used functions."""

import doctest
import operator

import numpy as np
import pytest

import fastops as fo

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
