"""Small models give torch's results, as exported and decomposed."""

import collections
import concurrent.futures
import io
import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from exporting import Function, as_array, assert_agrees, assert_same, exported, loaded
from torch import nn
from torch.export import Dim

import fastops as fo

both_forms = pytest.mark.parametrize("decompose", [False, True], ids=["exported", "decomposed"])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def batch_norm(channels):
    norm = nn.BatchNorm2d(channels)
    for tensor in norm.running_mean, norm.running_var, norm.weight.data, norm.bias.data:
        tensor.uniform_(0.5, 1.5)
    return norm


def residual_cnn():
    def forward(m, x):
        x = m.stem(x)
        y = m.block(F.pad(x, (0, 2, 1, 1)))
        y += x
        return m.head(F.adaptive_avg_pool2d(y.relu_(), 1).flatten(1))

    stem = [nn.Conv2d(3, 8, 3, 2, 1, bias=False), batch_norm(8), nn.ReLU6(True), nn.MaxPool2d(2)]
    block = nn.Sequential(nn.Conv2d(8, 8, 3, groups=8), batch_norm(8), nn.Dropout(inplace=True))
    parts = {"stem": nn.Sequential(*stem), "block": block, "head": nn.Linear(8, 5)}
    return Function(forward, **parts), torch.randn(2, 3, 20, 24)


def one_tap_convolutions():
    def forward(m, x):
        y = m.strided(x).relu()
        y = (m.plain(y) + y).relu()
        gated = m.plain(y) + m.plain(y.mean((2, 3), keepdim=True))
        return gated, m.plain(y[0].mT), m.plain(F.pad(y, (0, 1))), m.line(x[:, :, 0])

    parts = {"strided": nn.Conv2d(5, 19, 1, (2, 3), bias=False), "plain": nn.Conv2d(19, 19, 1)}
    return Function(forward, line=nn.Conv1d(5, 2, 1), **parts), torch.randn(2, 5, 9, 11)


def wide_convolutions():
    """With enough filters to be packed on any CPU."""

    def forward(m, x):
        y = m.stem(x).relu()
        y = (m.same(y) + y).relu()
        z = torch.cat([m.up(F.max_pool2d(y, 2)), m.each(y) + y], 1)
        return z, z.flatten(1), m.groups(z), m.line(z[:, :, 0]), m.spread(z[:, :, 1]), m.same(y[0])

    parts = {
        "stem": nn.Sequential(nn.Conv2d(3, 33, 5, 2, 2), batch_norm(33)),
        "same": nn.Conv2d(33, 33, 3, padding="same"),
        "each": nn.Conv2d(33, 33, 3, padding=1, groups=33),
        "up": nn.ConvTranspose2d(33, 17, 2, 2),
        "groups": nn.Conv2d(50, 36, (1, 2), groups=2),
        "line": nn.utils.parametrizations.weight_norm(nn.Conv1d(50, 16, 3, dilation=2)),
        "spread": nn.ConvTranspose1d(50, 6, 3, 3, bias=False),
    }
    return Function(forward, **parts), torch.randn(2, 3, 23, 27)


def scatters_in_place():
    def forward(m, x):
        before = x * 2
        x.index_copy_(0, m.rows, m.linear(before)[:2])
        between = m.linear(x) + x
        x[:, m.rows] = x[:, :2].clone()
        x[1:].index_put_((m.rows,), before[0], accumulate=True)
        return before, between, (m.linear(before) + x).relu()

    return Function(forward, rows=torch.tensor([2, 0]), linear=nn.Linear(16, 16)), torch.randn(
        4, 16
    )


def products_of_weights():
    def forward(m, x):
        y = F.gelu(m.wide(x))
        scaled = torch.addmm(m.wide.bias, x[0], m.wide.weight.T, beta=0.5, alpha=2)
        strided = m.wide(x.mT.contiguous().mT) + y[0]
        return m.deep(y) + x[..., :17], scaled, strided, m.wide(x[0, 0]), m.wide(x[:, ::2])

    parts = {"wide": nn.Linear(21, 801), "deep": nn.Linear(801, 17, bias=False)}
    return Function(forward, **parts), torch.randn(2, 13, 21)


def u_net():
    def forward(m, x):
        low = F.silu(m.norm(m.down(F.pad(x, (1, 1, 1, 1), "reflect"))))
        return torch.cat([x, m.up(low), F.interpolate(low, scale_factor=2, mode="bilinear")], 1)

    parts = {"down": nn.Conv2d(2, 4, 3, 2), "up": nn.ConvTranspose2d(4, 2, 2, 2)}
    return Function(forward, norm=nn.GroupNorm(2, 4), **parts), torch.randn(1, 2, 8, 8)


def transformer():
    layer = nn.TransformerEncoderLayer(16, 2, 32, activation="gelu", batch_first=True)
    return nn.Sequential(nn.Embedding(50, 16), layer), torch.randint(50, (2, 7))


def llama_block():
    def forward(m, x):
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            angles = torch.outer(torch.arange(x.shape[1]).float(), m.rates).repeat(1, 2)
        heads = m.qkv(m.norm(x)).unflatten(-1, (4, 4)).transpose(1, 2)
        a, b = heads.chunk(2, -1)
        q, k, v = (heads * angles.cos() + torch.cat([-b, a], -1) * angles.sin()).split([2, 1, 1], 1)
        y = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        return x + y.transpose(1, 2).contiguous().view(x.shape)

    parts = {"norm": nn.RMSNorm(8), "qkv": nn.Linear(8, 16), "rates": torch.rand(2)}
    return Function(forward, **parts), torch.randn(2, 5, 8)


def recurrent():
    parts = {"conv": nn.Conv1d(3, 4, 3, padding="same"), "lstm": nn.LSTM(4, 5, batch_first=True)}
    return Function(lambda m, x: m.lstm(m.conv(x).mT), **parts), torch.randn(2, 3, 3)


def writes_through_views():
    def forward(_, x):
        y = x.T * 2
        row, copy, view = y[1], y.reshape(-1), y.T.reshape(-1)
        y[:, 1:] += 1
        view[::2].mul_(row.sum())
        copy.neg_()
        mask = torch.zeros(3, 4)
        mask[1, :2] = 5
        mask[x > 0] = 1
        before = mask.clone()
        mask.add_(x).unsqueeze_(0)
        return y, row, copy, view, before, mask

    return Function(forward), torch.randn(3, 4)


def writes_its_input():
    def forward(_, x):
        before = x + 0
        x[0].add_(x[1])
        return before, x

    return Function(forward), torch.randn(3, 4)


def depends_on_data():
    def forward(_, x):
        y = x * 2
        first = y[0]
        count = (x > 0).sum().item()
        first.add_(count)
        return x[x > 0].exp(), torch.nonzero(y > 1), y, x.new_ones(count), count

    return Function(forward), torch.randn(3, 4)


def branches_and_loops():
    def forward(m, x):
        y = torch.cond(x[0, 0] > 0, lambda x: m.linear(x).sin(), lambda x: x.cos(), (x,))
        return torch.while_loop(lambda y: y.abs().sum() < 100, lambda y: (y * 2,), (y,))

    return Function(forward, linear=nn.Linear(4, 4)), torch.randn(3, 4)


def in_dtype(dtype):
    layers = nn.Linear(8, 8), nn.GELU(), nn.LayerNorm(8), nn.Softmax(-1)
    return nn.Sequential(*layers).to(dtype), torch.randn(3, 8).to(dtype)


MODELS = {
    **{x.__name__: x for x in (residual_cnn, u_net, transformer, llama_block, recurrent)},
    **{x.__name__: x for x in (one_tap_convolutions, writes_through_views, writes_its_input)},
    **{x.__name__: x for x in (depends_on_data, branches_and_loops)},
    **{x.__name__: x for x in (wide_convolutions, products_of_weights, scatters_in_place)},
    "float16": lambda: in_dtype(torch.float16),
    "bfloat16": lambda: in_dtype(torch.bfloat16),
}


@both_forms
@pytest.mark.parametrize("name", MODELS)
def test_a_model_agrees_with_torch(name, decompose):
    module, x = MODELS[name]()
    model = loaded(exported(module, x, decompose=decompose))
    for given in x, x.flip(0), -x if x.is_floating_point() else x:
        assert_agrees(model, module, given)


def writes_through_einsum(_, x):
    y = x[:, :3] * x[:, 1:, None]
    torch.einsum("i...i->...i", y).add_(1)
    torch.einsum("kji", y)[0].neg_()
    return y, torch.einsum("iii->i", y), torch.einsum("iij", y), torch.einsum("...j->j", y)


CALLS = {
    "einsum": writes_through_einsum,
    "weight_norm": lambda _, x: [
        torch._weight_norm(x, x[:, :1]),
        torch._weight_norm(x[None], x[None, :1], 2),
        torch._weight_norm(x, x[0, 0], -1),
    ],
    "stft": lambda _, x: [
        torch.stft(x, 4, 2, window=x[0], center=center, return_complex=True).abs()
        for center in (False, True)
    ],
    "losses": lambda _, x: [F.cross_entropy(x, x.argmin(1)), F.nll_loss(x, x.argmin(1))],
    "embedding_bag": lambda _, x: [
        F.embedding_bag(x.argsort(), x.T, padding_idx=1),
        F.embedding_bag(x[0].argsort(), x.T, torch.tensor([0, 3]), mode="sum"),
    ],
    "unique": lambda _, x: [x.long().unique(), (x > 0).long().unique(dim=1, return_counts=True)],
    "repeats": lambda _, x: torch.repeat_interleave(x.argmax(1) + 1),
    "fill_diagonal": lambda _, x: [
        x.repeat(3, 1).fill_diagonal_(7, wrap) for wrap in (False, True)
    ],
    "max_unpool": lambda _, x: F.max_unpool2d(*F.max_pool2d(x[None], 2, return_indices=True), 2),
    "scaled_count": lambda _, x: F.interpolate(x[x[:, 0] > -9].T[None], scale_factor=1.5),
    "one_hot": lambda _, x: F.one_hot(x.argmax(1), 4),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_agrees_with_torch(name):
    module, x = Function(CALLS[name]), torch.randn(3, 4)
    assert_agrees(loaded(exported(module, x)), module, x)


def test_decomposed_embedding_bags():
    module, x = Function(CALLS["embedding_bag"]), torch.randn(3, 4)
    assert_agrees(loaded(exported(module, x, decompose=True)), module, x)


def test_an_infinity_passes_a_wide_convolution_whose_result_has_channels_first():
    module = Function(lambda m, x: (x + m.same(x)).relu(), same=nn.Conv2d(33, 33, 3, padding=1))
    x = torch.randn(2, 33, 12, 14)
    x[0, 3, 4, 5] = torch.inf
    assert_agrees(loaded(exported(module, x)), module, x)


def test_labels_are_checked():
    model = loaded(exported(Function(lambda _, x: F.one_hot(x, 3) + 1), torch.tensor([1])))
    with pytest.raises(IndexError, match="index 3 is out of range"):
        model([3])


def test_a_cnn_is_a_few_kernels(capsys):
    module, x = residual_cnn()
    loaded(exported(module, x)).explain(x.numpy())
    printed = capsys.readouterr().out
    assert "conv2d, hardtanh" in printed
    assert "convolution, add, relu" in printed
    assert not any(word in printed for word in ("batch_norm", "pad", "outside a plan"))


def test_shapes_may_vary_within_their_bounds():
    def forward(m, x, y):
        return m.linear(x[:, : x.shape[1] // 2 + 1]).flatten(), y[1:] + torch.arange(y.shape[0] - 1)

    module, n = Function(forward, linear=nn.Linear(4, 3)), Dim("n", min=3, max=9)
    dynamic = {"args": ({0: n, 1: Dim.AUTO}, {0: 2 * n + 1})}
    model = loaded(exported(module, torch.randn(4, 6, 4), torch.randn(9), dynamic=dynamic))
    for rows, cols in (3, 9), (9, 5), (3, 9):
        assert_agrees(model, module, torch.randn(rows, cols, 4), torch.randn(2 * rows + 1))
    for rows, length, message in (10, 21, "args_0 .* from 3 to 9"), (4, 11, r"args_1 .*2\*s"):
        with pytest.raises(ValueError, match=message):
            model(np.ones((rows, 6, 4), np.float32), np.ones(length, np.float32))


def test_a_guard_on_sizes_is_kept():
    module = Function(lambda _, x: x * 2 if x.shape[0] % 4 == 0 else x)
    model = loaded(exported(module, torch.ones(8), dynamic={"args": ({0: Dim.AUTO},)}))
    assert_agrees(model, module, torch.ones(12))
    with pytest.raises(ValueError, match="exported for inputs where"):
        model(np.ones(6, np.float32))


class Nested(nn.Module):
    def forward(self, x, scale, *, extra):
        return {"sum": x * scale + extra["a"] - extra["b"][0], "rest": [x, None, 3, torch.ones(2)]}


@pytest.fixture(scope="module")
def nested():
    x = torch.ones(2, 3)
    return loaded(exported(Nested(), x, 2, extra={"a": x + 1, "b": (x + 2,)}))


def test_arguments_and_results_nest(nested):
    x, a, b = torch.randn(3, 2, 3)
    assert_agrees(nested, Nested(), x, 2, extra={"b": (b,), "a": a})
    assert_agrees(nested, Nested(), extra={"a": a, "b": (b,)}, scale=2, x=x)


def test_keywords_are_not_taken_by_position_in_another_order():
    class Difference(nn.Module):
        def forward(self, a, b):
            return a - b

    model = loaded(exported(Difference(), b=torch.ones(1), a=torch.ones(1)))
    assert model(a=[3.0], b=[1.0]) == 2
    with pytest.raises(TypeError, match="b, a by keyword"):
        model([3.0], [1.0])


def test_results_are_the_callers_own(nested):
    x = np.ones((2, 3), np.float32)
    for _ in range(2):
        same, _, _, ones = nested(x, 2, extra={"a": x, "b": (x,)})["rest"]
        assert (same == 1).all() and (ones == 1).all()
        same[:] = ones[:] = 7


def test_any_array_gives_what_a_clean_one_does(nested):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    for given in np.asfortranarray(x), x.astype(">f4"), x.tolist(), fo.asarray(x), torch.tensor(x):
        assert_same(nested(given, 2, extra={"a": x, "b": [x]})["sum"], 2 * x)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"x": np.ones((2, 3))}, TypeError, "x must be float32, got float64"),
        ({"x": np.ones(3, np.float32)}, ValueError, r"x must be float32 \[2, 3\], got \(3,\)"),
        ({"x": np.ma.masked_all((2, 3), np.float32)}, TypeError, "mask"),
        ({"scale": 3}, ValueError, "scale was exported as 2"),
        ({"extra": {"a": 1}}, TypeError, "extra must be a dict with the keys"),
        ({"extra": {"a": 1, "b": 1}}, TypeError, r"extra\['b'\] must be a tuple of 1"),
        ({"other": 1}, TypeError, r"takes \(x, scale, extra\)"),
    ],
)
def test_a_wrong_input_is_named(nested, change, error, message):
    x = np.ones((2, 3), np.float32)
    with pytest.raises(error, match=message):
        nested(**{"x": x, "scale": 2, "extra": {"a": x, "b": (x,)}} | change)


Pair = collections.namedtuple("Pair", "low high")
torch.utils._pytree._register_namedtuple(Pair, serialized_type_name="tests.Pair")


def test_a_class_becomes_a_dict():
    model = loaded(exported(Function(lambda _, x: Pair(x - 1, x + 1)), torch.ones(1)))
    assert {key: x.tolist() for key, x in model([1.0]).items()} == {"low": [0], "high": [2]}


def cached():
    def forward(m, x):
        old = m.count.clone()
        m.cache.index_copy_(0, m.count.view(1) % 4, x[None])
        m.count += 1
        return m.cache.sum(0), old, m.cache

    return Function(forward, cache=torch.zeros(4, 3), count=torch.tensor(0))


@both_forms
def test_state_goes_on_and_can_be_copied_and_reset(decompose):
    module, steps = cached(), torch.randn(6, 3)
    model = loaded(exported(module, steps[0], decompose=decompose))
    for x in steps:
        assert_agrees(model, module, x)
    twin = model.copy()
    model.explain(as_array(steps[0]))
    assert_same(model.state, {name: getattr(module, name) for name in model.state})
    model.reset()
    assert_agrees(model, cached(), steps[0])
    assert_agrees(twin, module, steps[0])


def test_threads_share_a_model():
    counting = loaded(exported(cached(), torch.ones(3)))
    plain = loaded(exported(nn.Softmax(0), torch.ones(5), dynamic=[{0: Dim.AUTO}]))

    def both(n):
        return counting(np.ones(3, np.float32))[1].item(), plain(np.ones(n, np.float32))[0]

    lengths = [2 + n % 7 for n in range(200)]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        counts, shares = zip(*pool.map(both, lengths), strict=True)
    assert sorted(counts) == list(range(200))
    np.testing.assert_allclose(shares, 1 / np.array(lengths), rtol=1e-6)


def test_random_ops_draw_anew_on_each_call():
    model = loaded(exported(Function(lambda _, x: x + torch.randn(9)), torch.ones(9)))
    x = np.ones(9, np.float32)
    fo.manual_seed(1)
    first, second = model(x), model(x)
    fo.manual_seed(1)
    assert (first != second).all() and (model(x) == first).all()


def test_all_that_is_unsupported_is_listed():
    def forward(_, x):
        return (x + 1).exponential_(), torch._foreach_add([x, x], 1)

    with pytest.raises(NotImplementedError, match=r"_foreach_add.*exponential_"):
        loaded(exported(Function(forward), torch.ones(2, 2)))


def test_first_mistakes_get_errors_that_say_what_to_do():
    model = loaded(exported(nn.ReLU(), torch.ones(2, 3)))
    assert repr(model) == "<Model of input: float32 [2, 3]>"
    with pytest.raises(ValueError, match=r"got \(5, 3\); only sizes .* dynamic_shapes"):
        model(np.ones((5, 3), np.float32))
    with pytest.raises(TypeError, match="load it in each process"):
        pickle.dumps(model)
    program = torch.export.export(nn.BatchNorm1d(3), (torch.ones(2, 3),))
    torch.export.save(program, file := io.BytesIO())
    with pytest.raises(NotImplementedError, match=r"training mode \(export after \.eval"):
        loaded(file.getvalue())
