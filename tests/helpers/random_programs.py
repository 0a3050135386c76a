"""Seeded random NumPy programs, fused against plain.

`python tests/helpers/random_programs.py FIRST COUNT [FREE_SHARE]` prints those that differ.

Compiling is what costs. So programs are made of set phrases, mostly with a stretch to each, and
vary in what kernels do not depend on. Only the free share has random trees and long stretches.
Data is small and dyadic, and what rounds goes only to the log, so that no branch or mask flips.
"""

import contextlib
import linecache
import random
import re
import sys
import time
import traceback
import warnings
from unittest import mock

import numpy as np
from fusing import compiling_everything

import fastops as fo

FREE_SHARE = 0.005

# X, Y, Z: matrices of one shape. V: one that may be rebound. P, Q: indices that give one shape.
# R, T: the same for the vector u. S: a power of two. I: a small integer. K: an integer matrix.
# The mask m, the square matrix w and the read-only `fixed` keep their values. `;` ends a line.
WRITES = """
$X[$P] = $Y[$Q] | $X[$P] = $X[$Q] | $X[$P] += $Y[$Q] | $X[$P] -= $X[$Q] * $S | $X[$P] = $S
$X[$P] = $X[$Q] + $Y[$P] | $X += $Y | $X *= $S | $X -= u | $X[$I] = $Y[$I] + u | $X.fill($S)
np.add($X[$P], $Y[$Q], out=$Z[$Q]) | $V = np.multiply($X, $S, out=$Y) | np.copyto($X[$P], $Y[$Q])
$X[1:-1] = ($X[:-2] + $X[2:]) * $S | u[$R] = u[$T] | u[$R] += u[$T] | $X[:, $I] += $Y[:, $I]
$X[$P], $Y[$P] = $Y[$Q], $X[$Q] | old = $X[$P].copy(); $X[$P] = $Y[$Q]; $Y[$Q] = old
$V = $X + $Y; $Z[$P] = $S | $X[$P] = $S; $V = $Y + $Z | $X[$P] += $S; $Y[$Q] += $S
view = $X[$P]; $X += $Y; log.append(view + $S) | view = $X[$P] | view *= $S | view[...] = $S
$V = $X + $Y; view = $V[$P]; view *= $S | $X[:3, :3] += $X[:3, :3].T | $X[...] = $Y[$I]
first = $X[$I, $I]; $X += $Y; log.append(first) | $X += $Y; $X[$I, $I] = $S | $X -= $X[$I]
$X += $Y; $V = $Z * $X[0, 0].clip(-1, 1).round() | np.clip($X, -4, 4, out=$Y)
"""
VALUES = """
$V = $X + $Y | $V = $X * $S - $Y | $V = $X[::-1] | $V = $X | x, y = y, x + y | $V = $X.copy()
$V = np.maximum($X, $S) | $V = np.where($X > $S, $Y, $Z) | $V = np.where(m, $X, $S) | $V = +$X
$V = np.zeros_like($X); $V[$P] = $Y[$Q] | $V = np.zeros($X.shape, $X.dtype); $V[$P] += $Y[$Q]
$V = (z := $X + $Y) + z; log.append(z) | $V = ($X.T + $Y.T).T | log.append(($X + $Y).reshape(-1))
$V = $X + $Y if $I > 0 else $Z | log.append([row + u for row in $X[:2]]) | $V = np.asarray($X)
$V = sum(each * $S for each in ($X, $Y)) | log.append({n: $X[n] * $S for n in range(2)})
pair = [$X + $Y, $Z]; pair[0] += $Z; $V = pair[$I % 2] | s, t = t, -s | i, j = j, i
$V = $X + rng.integers(-2, 3, $X.shape).astype($X.dtype) | $X[rng.random($X.shape) < 0.5] = $S
$X[$X > $S] = $S | $X[m] = $S | $X[m] = $X[m] * $S | $X[m] += $Y[m] | $X[m[:, 0]] = $S
low = $X < $S; $X[low] = -$X[low]; log.append(low) | log.append($X[$X > $S] * $S)
$X[$X > $S] -= $S | picked = $X[m]; $X += $Y; $Y[m] = picked | $X[m] = $Y[m[::-1]]
$V = np.roll($X, $I, 0) + $Y | $X[...] = np.roll($X, $I, axis=1) | u += np.roll(u, $I)
$V = np.pad($X, 1, $MODE)[2:, :-2] + $Y | log.append(np.pad($X[$P], (abs($I), 1), $MODE))
$X[:] = np.concatenate([$X[$I:], $Y[:$I]]) | log.append(np.diff($X, axis=$AXIS))
$X -= $Y.max($AXIS, keepdims=True) | log.append(($X + $Y).sum($AXIS)) | u[:] = $X.min(0)
log.append($X[$P].sum()) | log.append((($X[:, None] - $Y) ** 2).sum(-1)) | $X[[0, 0, 2]] += $S
log.append($X.argmax($AXIS)) | log.append(($X > $Y).any($AXIS)) | log.append($X.mean($AXIS))
$V = np.maximum($X @ w + u, 0) | $X[...] = $Y @ w | u[:] = w @ u | log.append(np.outer(u, u))
log.append(np.tanh($X) / 3) | log.append(np.sqrt(abs($X[$P]))) | log.append($X / $Y)
log.append($X.astype(np.float32) * $S) | log.append($X + $K) | $K[$P] = $X[$Q] | $V = $X * m
$K += $I | $K[$P] -= $K[$Q] | log.append($K // $I) | log.append($K % 3 == 0) | $K[m] = $I
log.append(($K > $I) & ~m) | log.append($K * $S) | log.append($K.sum($AXIS)) | $K ^= $K >> 1
low = $X < $S; low |= m; low[$P] = low[$Q]; log.append(low) | log.append($K.astype(np.uint8) - $I)
top = $X.max(); old = top; top += $S; $Y -= top; log.append(old) | log.append($K[$P].sum() // $I)
low = $X > $S; z = $X[low]; low[0] = False; log.append(z) | z = $X[m]; $X[m] = z + $S; $Y[m] = z
z = $X + $Y; old = z; z += $Z; z = z * $S; log.append((old, z)) | z = $X[$P]; del z; $X += $Y
z = $X * $S; $X[...] = $Y; $Y[...] = z | z = np.roll($X, 1, 0); $X[0] = $S; $V = z + $X
z = $X + $Y; log.append((z[$P], z[$Q], z.T)) | $X[$P] = $Y[$P] = $Z[$Q] + $S | $X[...] = $X @ w
"""
CALLS = """
$V = blend($X, $Y) | $V = blend($X, by=$S, other=$Y) | bump($X[$P], $Y[$Q]) | bump($X, $S)
$V = noisy($X + $Y, log) + $Z | $V = scaler($S)($X) | $V = (lambda z: z + $X)($Y)
def inner(z, by=$S):;    nonlocal x;    x = z * by - y;inner($X) | $V = halved($X, $I)
box.field += $X | box.field = $X + $Y; $V = box.field | $V = box.step($X) | box.count += 1
$V = $X + box.ticking + $Y | $X += $Y; box.ticking = $Z; $X += $Y | $V = $X * box.rate
box.rate = $S; box.field[$P] = $X[$Q] * box.rate | $V = box($X)
other = box; other.field = $X + $Y; box.field += $Z; $V = other.field | bump(box.field, box.field)
"""
ERRORS = """
$X += $Y; $V = $X[1:] + $Y; $Z += $Y | $X += $Y; $Z[$I * 4] = u | $X += $Y; $X *= 1 / $I * 0
$X += $Y; fixed[$P] = $S; $Y += $X | $V = $X + $Y; fixed += $V | $X += $Y; $K += 100 * $I
$X += $Y; $K += $S | $X += $Y; $K[$P] = 2 ** (31 * abs($I)) | $X[$P] = $S; $X[m[1:]] = $S
$V = $X + $Y; $Z[:$I] = $Y[:j] | box.field = $X + $Y; $V = $X @ $Y | $X += $Y; $V = $X + missing
$X += $Y; log.append($X[:$I].max()) | $V = $X + $Y; $X[::$I] = $S | $X += $Y; log.append(box.absent)
$X += $Y; log.append($X.sum($I)) | $V = $X + $Y; bump($Z[:$I], $V[:2]) | $X += $Y; assert $I > 0, j
$X += $Y; log.append($K ** $I) | $X += $Y; z, _ = $X.shape[:$I]
box.count += 1; $V = $X + $Y; box.rate = $S; $Z[$I * 4] += u | $X += $Y; $K[m] = $K[m] + 100 * $I
"""
DEFINITIONS = {
    "blend": "def blend(z, other, by=0.5):; return z * by - other",
    "bump": "def bump(z, by):; z += by",
    "noisy": "def noisy(z, log):; log.append(z.copy()); return z",
    "scaler": "def scaler(by):; def scale(z):;  return z * by; return scale",
    "halved": "def halved(z, n):; return halved(z * 0.5, n - 1) if n > 0 else z",
    "box": "class Box(Box):; def step(self, z):;  self.count += 1;  self.field += z;"
    "  return self.field; def __call__(self, z):;  return z * self.rate",
}
PHRASES = [
    [x.strip() for x in re.split(r" \| |\n", text.strip())]
    for text in (WRITES, VALUES, CALLS, ERRORS)
]
TESTS = "$X[0, 0] > $S", "($X + $Y).sum() > 0", "($X > $Y).any()", "$I > 0", "rng.random() < 0.5"
CAUGHT = "Exception", "Exception", "ValueError", "(IndexError, ArithmeticError, TypeError)"
TREES = """
({} + {}) | ({} - {}) | ({} * $S) | (-{}) | abs({}) | np.minimum({}, {}) | ({} + $I) | ({} + 1)
np.where({} > $S, {}, 0) | np.roll({}, $I, $AXIS) | {}[::-1] | ({} * m) | np.floor({})
({} - {}.max($AXIS, keepdims=True)) | {}.astype(np.float64) | ({} + u) | np.clip({}, -8, 8)
"""
# Those of one line have one length, along an axis of four or more.
SLICES = [
    [":", "::-1"],
    ["1:", ":-1", ":0:-1", "-2::-1"],
    ["2:", ":-2", "1:-1", "-2:0:-1"],
    [":2", "-2:", ":4:2", "3::-2", "abs(i):abs(i) + 2", "j % 3:j % 3 + 2"],
    ["::2", "::-2"],
    ["abs(i):", ":-abs(i) or None"],
]


class Box:
    def __init__(self, field, log):
        self.field, self.rate, self.count, self._log = field, 0.5, 0, log

    @property
    def ticking(self):
        self.count += 1
        self.field[0] += 1
        self._log.append(self.count)
        return self.field

    @ticking.setter
    def ticking(self, value):
        self._log.append(value.copy())


@contextlib.contextmanager
def loaded(source, **names):
    """The globals of a module that has this source."""
    path, scope = f"<program {hash(source)}>", {"__name__": "program", "np": np, "fo": fo, **names}
    with mock.patch.dict(linecache.cache, {path: (0, None, source.splitlines(True), path)}):
        exec(compile(source, path, "exec"), scope)
        yield scope


class Writer:
    def __init__(self, rng, is_free):
        self.rng, self.is_free = rng, is_free

    def filled(self, phrase):
        pick = self.rng.choice
        rows, columns, line = pick(SLICES), pick([None, *SLICES]), pick(SLICES)
        once = {x: pick("abcxy") for x in "XYZ"} | {"V": pick("xy"), "K": "k"}
        once |= {x: pick(rows) + (f", {pick(columns)}" if columns else "") for x in "PQ"}
        once |= {x: pick(line) for x in "RT"} | {"I": pick("ij"), "AXIS": pick(["0", "-1"])}
        once["MODE"] = repr(pick(["constant", "edge", "wrap", "reflect", "symmetric"]))
        phrase = re.sub(r"\$([A-Z]+)", lambda x: once.get(x[1]) or pick("st"), phrase)
        return [x[1:] if re.match(r" \S", x) else x for x in phrase.split(";")]

    def tree(self, depth):
        if not depth or self.rng.random() < 0.2:
            return self.rng.choice("abcxy")
        form = self.rng.choice(re.split(r" \| |\n", TREES.strip()))
        return form.format(self.tree(depth - 1), self.tree(depth - 1))

    def phrase(self, weights=(8, 10, 3, 0.3)):
        rng = self.rng
        if self.is_free and rng.random() < 0.4:
            form = rng.choice(["$V = {}", "$X[$P] = {}[$Q]", "$X += {}", "$X[m] = {}[m]"])
            return self.filled(form.format(self.tree(3)))
        lines = self.filled(rng.choice(rng.choices(PHRASES, weights)[0]))
        return lines if self.is_free else [*lines, "log.append(i)"]  # which ends the stretch

    def statement(self, depth):
        rng = self.rng
        if depth > 1 or rng.random() < 0.6:
            return self.phrase()

        def under(header, lines=None):
            return [*self.filled(header), *(f"    {x}" for x in lines or self.statement(depth + 1))]

        test = rng.choice(TESTS)
        match rng.choice(["for", "for", "while", "if", "if", "try", "try", "try", "return"]):
            case "for":
                header = rng.choice(
                    ["for _ in range(2):", "for i in (1, -1, 2):", "for x in a, b:"]
                )
                leaving = under(f"if {test}:", [rng.choice(["break", "continue"])])
                body = leaving * (rng.random() < 0.3) + self.statement(depth + 1)
                return under(header, body)
            case "while":
                header = f"while (n{depth} := n{depth} + 1) < 3 and {test}:"
                return [f"n{depth} = 0", *under(header)]
            case "if":
                return under(f"if {test}:") + under("else:") * (rng.random() < 0.5)
            case "return":
                return under(f"if {test}:", self.filled("return $X + $Y, $Z[$P]"))
        lines = under("try:", self.phrase((0, 0, 0, 1)))
        if is_caught := rng.random() < 0.9:
            handler = ["log.append(repr(error))", *self.phrase() * (rng.random() < 0.3)]
            lines += under(f"except {rng.choice(CAUGHT)} as error:", handler)
        return lines + (under("finally:") if not is_caught or rng.random() < 0.3 else [])

    def source(self):
        lines = ["x, y, view = a, b, c[1:]"]
        for _ in range(self.rng.randint(2, 4) + 2 * self.is_free):
            lines += self.statement(0)
        lines.append(f"return {', '.join(self.rng.sample(['x', 'y', 'view', 'a', 's'], 3))}")
        body = "\n    ".join(
            ["def f(a, b, c, u, k, m, w, fixed, s, t, i, j, box, rng, log):", *lines]
        )
        used = [
            x.replace(";", "\n") for name, x in DEFINITIONS.items() if name in body.split(":", 1)[1]
        ]
        return "\n".join([*used, body, ""])


def kinds_for(rng, is_free):
    """What kernels depend on. Each departure from the usual multiplies their number."""
    if is_free:
        dtypes = rng.choices(["f8", "f4", "f4", "i8", "i4"], k=2)
        return dtypes, rng.choice(["i1", "i2", "i8"]), rng.choice([float, np.float32, int])
    dtype = "f4" if rng.random() < 0.1 else "f8"
    number = rng.choice([float, float, np.dtype(dtype).type])
    return [dtype, dtype], "i1" if dtype == "f4" else "i4", number


def arguments_for(seed, shape, kinds, box):
    """The same each time. Returns them, and the memory under them."""
    rng, data = random.Random(seed), np.random.default_rng(seed)
    (rows, columns), (dtypes, integer, number) = shape, kinds
    side = 2 * max(shape) + 2
    memory = [(data.integers(-8, 9, (side, side)) / 2).astype(x) for x in (*dtypes, dtypes[0])]
    size, is_wrapped = rows * columns, rng.random() < 0.1

    def matrix(under):
        i, j = rng.randrange(3), rng.randrange(3)
        if (layout := rng.randrange(8)) < 4:
            flat = under.ravel()[i * j :][:size]
            return flat.reshape(shape) if layout else flat.reshape(columns, rows).T
        view = [under, under.T, under[::-1], under[::2, ::-2]][layout - 4]
        return view[i:, j:][:rows, :columns] if layout < 7 else view[:rows, :columns]

    a, b, c = map(matrix, memory if rng.random() < 0.5 else rng.choices(memory, k=3))
    b = a if rng.random() < 0.1 else b
    u = a[rng.randrange(rows)] if rng.random() < 0.2 else memory[2][-1, :columns]
    k, m = data.integers(-9, 10, shape).astype(integer), data.random(shape) < 0.5
    w = data.integers(-1, 2, (columns, columns)).astype(dtypes[0])
    fixed = a.view()
    fixed.flags.writeable = False
    s, t = (number(rng.choice([-2, -1, -0.5, 0.5, 1, 2])) for _ in "st")
    i, j = (rng.choice([int] * 9 + [np.int64])(rng.randint(-2, 2)) for _ in "ij")
    if is_wrapped:
        a, c = fo.asarray(a), fo.asarray(c)
    log = []
    box = box(rng.choice([b, c.copy()]), log)
    return (a, b, c, u, k, m, w, fixed, s, t, i, j, box, data, log), memory


def result_and_error(function, arguments):
    """The error is its type, its message and the program's line that raised it."""
    try:
        return function(*arguments), None
    except Exception as raised:
        frames = traceback.walk_tb(raised.__traceback__)
        lines = [n for x, n in frames if x.f_code.co_filename.startswith("<program")]
        return None, (type(raised).__name__, str(raised), lines[-1:])


def outcome_of(function, arguments, memory):
    """Everything that a call leaves, by name."""
    *given, box, data, log = arguments
    result, error = result_and_error(function, arguments)
    state = {"error": repr(error), "log": log, "result": result, "arguments": given}
    state |= {"box": [box.field, box.rate, box.count], "memory": memory, "draw": data.random()}
    return dict(leaves_of("", state))


def leaves_of(name, value):
    if type(value) not in (dict, list, tuple):
        yield name, value
        return
    for key, item in value.items() if type(value) is dict else enumerate(value):
        yield from leaves_of(f"{name}[{key}]" if name else key, item)
    yield name, f"{type(value).__name__} of {len(value)}"


def compare(got, want):
    for name, y in want.items():
        x = got.get(name)
        assert type(x) is type(y), f"{name}: {x!r}, not {y!r}"
        if not hasattr(y, "dtype"):
            assert x == y, f"{name}: {x!r}, not {y!r}"
            continue
        x, y = np.asarray(x), np.asarray(y)
        forms = [(z.dtype, z.shape, z.flags.writeable, z.flags.c_contiguous) for z in (x, y)]
        assert forms[0] == forms[1], f"{name}: {forms[0]}, not {forms[1]}"
        if not (x == y).all():
            assert y.dtype.kind == "f", f"{name}:\n{x}, not\n{y}"
            bound = 8 * np.finfo(y.dtype).eps * np.abs(y[np.isfinite(y)]).max(initial=1)
            np.testing.assert_allclose(x, y, rtol=0, atol=bound, err_msg=name)
    differences = aliases_in(got) ^ aliases_in(want)
    assert not differences, f"aliasing: {sorted(differences)}"


def aliases_in(outcome):
    """Which arrays are one object, and which share elements."""
    found, objects, owners = set(), {}, {}
    for name, value in outcome.items():
        if isinstance(value, np.ndarray) and value.size:
            owner = array = np.asarray(value)
            while isinstance(owner.base, np.ndarray):
                owner = owner.base
            found.add((name, "is", objects.setdefault(id(value), name)))
            peers = owners.setdefault(id(owner), [])
            found.update((name, "shares", x) for x, y in peers if np.shares_memory(array, y))
            peers.append((name, array))
    return found


def check_program(seed, free_share=FREE_SHARE):
    """Raises if the fused program differs. Returns whether it ran kernels."""
    rng = random.Random(seed)
    is_free = rng.random() < free_share
    source, kinds = Writer(rng, is_free).source(), kinds_for(rng, is_free)
    shapes = [(rng.randint(4, 9), rng.choice([4, 5, 6, 8, 19, 37])) for _ in range(2)]
    shapes[1] = (150, 230) if rng.random() < 0.01 else shapes[1]  # enough for threads
    first = rng.getrandbits(32)
    # The second call finds the plans of the first. The third has other aliases and numbers.
    calls = [(first, shapes[0]), (first, shapes[0]), (first + 1, rng.choice(shapes))]
    with compiling_everything() as plans, loaded(source, Box=Box) as scope:
        functions = fo.fuse(scope["f"]), scope["f"]
        for count, call in enumerate(calls):
            try:
                with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                    given = (arguments_for(*call, kinds, scope["Box"]) for _ in functions)
                    compare(*(outcome_of(f, *x) for f, x in zip(functions, given, strict=True)))
            except Exception as error:
                error.add_note(f"seed {seed}, call {count} {call}, {kinds}\n{source}")
                raise
    return any(x.actions for x in plans)


def main(first, count, free_share=FREE_SHARE):
    start, failed, compiled = time.process_time(), 0, 0
    for seed in range(int(first), int(first) + int(count)):
        try:
            compiled += check_program(seed, float(free_share))
        except Exception as error:
            failed += 1
            print(*traceback.format_exception_only(error), sep="", flush=True)
    seconds = time.process_time() - start
    print(f"{count} programs in {seconds:.0f} CPU s: {failed} failed, {compiled} ran kernels")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
