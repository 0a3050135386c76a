"""Seeded random loops over scalars and short slices, compiled against plain.

`python tests/helpers/random_loops.py FIRST COUNT` prints those that differ.

Compiling is what costs, so each loop is called on many values of the same types. What rounds
differently goes only to `out`, so that no branch flips.
"""

import random
import re
import sys
import traceback
import warnings

import numpy as np
from fusing import compiling_loops
from random_programs import compare, leaves_of, loaded, result_and_error

import fastops as fo

# A: a matrix. U: a vector. T: a test. S: a number. N: a Python int. I: an index. R: a slice.
# E: an exact expression. V: a variable for a number. P: one for a vector. `;` ends a line.
PHRASES = {
    "A": "a | b | a.T | box.grid",
    "U": "u | w | p | q | a[$I] | b[:, $I] | u[::-1]",
    "P": "p | q",
    "V": "s | t | m",
    "N": "i | j | n | 2 | -1 | 3 | len(u) | big | a.shape[0]",
    "I": "i | j | i - 1 | -j | 0 | -1 | 1 | i % 3 | (i + j) // 3 | k[j % 3] % 2 | n - i",
    "R": ": | $I: | :$I | 1:-1 | ::-1 | ::2 | $I:$I | $I::-2 | ::j - 1",
    "S": "s | t | m | $N | 0.5 | SCALE | box.rate | $A[$I, $I] | $U[$I] | k[$I] | True",
    "E": """$S + $S | $S - $S | $S * $S | $S / $S | $S // $S | $S % $S | -$S | abs($S) | $S
        min($S, $S) | max($S, $S, 0) | $S if $T else $S | $N * $N | $N << j | $N ** (i % 4 - j % 2)
        k[$I] * k[$I] | k[$I] + $N | k[$I] >> 1 & $N | int($S) | float($S) | round($S) | $S or $S
        math.floor($S) | np.float32($S) | np.maximum($S, $S) | np.int8($S) | divmod($S, $S)[1]
        halved($S) | clipped($S, high=$S) | box.scaled($S) | $U[$R].max() | $U.argmin() | $T
        math.sqrt($S) | (s, t, 1)[$I] | np.sum($U[$R] > $S) | first_above($U, $S)""",
    "T": "$S < $S | $S == $S | i > j | not $S | $S <= $S < $S | i % 2 and $S > 0 | ($U > $S).any()",
    "Statement": """$V = $E | $V += $E | $V *= $S | s, t = t, $E | $A[$I, $I] = $E | $U[$I] += $E
        k[$I] = $E | k[$I] += $N | big *= $N | big += $N | $A[$I][$I] -= $S | j = $I | $V = late
        $U[$I], $U[$I] = $U[$I], $S | $V = $U[$I] = $E | swap($U, $I, $I) | $V = bump($U, $I) + $S
        $U[$R] = $S | $U[$R] = $U[$R] | $U[1:] = $U[:-1] | $U[$R] += $S * $U[$R] | $U[:] = $U + $U
        $A[$I, $I:] -= $S * $A[$I, -1] | $A[$I] = $A[:, $I] | $A[$R] *= 0.5 | $A[...] = $A + $U
        $P = $U | $P = $U * $S | $P = $U[$R] | $P = $U.copy() | $P -= $U | p, q = q, p + q
        $P = np.where($U > $S, $U, $S) | $P = np.zeros(n); $P[$I] = $S | $P = $A.max(axis=0)
        $P = np.array([$S, $S, 1.5]) | $P = $U[k % 2] | $P = halved($U) | $A[:] += np.outer($U, $U)
        late = $E | k[:] += k[::-1] | s, t = $U[:2] | assert $T | shift($U, $S) | fixed[$I] = 1
        out[0] += $U[$R] @ $U[$R] | out[1] = np.dot($U, $U) | out[2] = $U[$R].mean()
        out[3] = np.tanh($S) + math.exp(-abs($S)) | out[4] = ($A @ $U).sum() | out[5] = $S ** 2
        out[6] = ($A[$R] @ $A).sum() | out[7] = math.log($S) | out[8] = np.linalg.norm($U * 0.5)""",
    "Leave": "break | continue | break | continue | return s | raise KeyError(i) | log.append(s)",
    "Head": """for $C in range($N % 7): | for $C in range(n - 1, $I, -1):
        for $C in range(1, n, 2): | for $C, $V in enumerate($U): | for $P in $A:
        for s, t in zip($U, reversed($U)): | while""",
}
DEFINITIONS = """
import math
import numpy as np
SCALE = 2.0
def halved(x): return x / 2
def clipped(x, low=-4, high=4):
    if x < low:
        return low
    return min(x, high)
def first_above(x, bound):
    for at in range(len(x)):
        if x[at] > bound:
            return at
    return -1
def swap(x, i, j):
    old = x[i]
    x[i] = x[j]
    x[j] = old
def bump(x, i):
    x[0] += 1
    return x[i]
def shift(x, by):
    x[:-1] = x[1:]
    x[-1] = 1 / by
class Box:
    def __init__(self, grid, rate):
        self.grid, self.rate = grid, rate
    def scaled(self, x):
        return self.rate * x
"""


def phrase(rng, name):
    def inner(match):
        found = phrase(rng, match[1])
        return f"({found})" if match[1] in "ET" else found

    choice = rng.choice(re.split(r" \| |\n +", PHRASES[name]))
    return re.sub(r"\$([A-BD-Z])", inner, choice)


def block(rng, depth):
    lines = []
    for _ in range(rng.randint(1, 3)):
        kind = rng.random()
        if kind < 0.2 and depth < 3:
            lines += loop(rng, depth + 1)
        elif kind < 0.4 and depth < 3:
            body = block(rng, depth + 1) if rng.random() < 0.6 else [phrase(rng, "Leave")]
            lines += [f"if {phrase(rng, 'T')}:", *indented(body)]
            lines += ["else:", *indented(block(rng, depth + 1))] * (rng.random() < 0.4)
        else:
            lines += phrase(rng, "Statement").split("; ")
    return lines


def loop(rng, depth):
    head = phrase(rng, "Head").replace("$C", "j" if depth else "i")
    if head != "while":
        return [head, *indented(block(rng, depth))]
    count = f"trips{depth}"
    test = f"while {count} < 4 and ({count} < 2 or {phrase(rng, 'T')}):"
    return [f"{count} = 0", test, *indented([f"{count} += 1", *block(rng, depth)])]


def indented(lines):
    return [f"    {x}" for x in lines]


def source_for(rng):
    lines = [
        "i, j, m, p, q = 1, 0, 0, u, w[::-1]",
        "try:",
        *indented(loop(rng, 0)),
        "finally:",
        "    log.append((i, j, s, t, m, p, q, big))",
    ]
    header = "def f(a, b, u, w, k, fixed, n, s, t, big, box, out, log):"
    return "\n".join([DEFINITIONS, header, *indented(lines), ""])


def arguments_for(seed, kinds, box):
    """The same each time. Returns them, and the memory under them."""
    rng, data = random.Random(seed), np.random.default_rng(seed)
    (*dtypes, integer), number = kinds
    size = rng.choice([1, 3, 4, 5, 5, 9, 9, 18])
    memory = [(data.integers(-8, 9, (2 * size + 1,) * 2) / 2).astype(x) for x in dtypes]
    a, b = (
        rng.choice([x, x[1:, 1:], x.T, x[::-2], x[::2, ::2]])[:size, :size]
        for x in (memory[0], memory[dtypes[0] != dtypes[1] or rng.random() < 0.6])
    )
    u = rng.choice([a[0], a[:, -1], memory[0][-1, :size], a[-1].copy()])
    w = rng.choice([b[-1], memory[1][:size, -1], b[0].copy()])
    limits = np.iinfo(integer)
    k = data.choice([0, 1, 2, 3, 3, limits.max, limits.min], size).astype(integer)
    fixed = u.view()
    fixed.flags.writeable = rng.random() < 0.7
    n, s = size + rng.choice([0, 0, 0, -1, 1, -size]), number(rng.choice([0, 1, 2, 0.5, 3]))
    big, out = rng.choice([3, -5, 2**31, 2**62, -(2**63), 2**70]), np.zeros(9)
    return (a, b, u, w, k, fixed, n, s, rng.choice([0.0, -1.5]), big, box(a, 0.25), out, []), memory


def outcome_of(function, arguments, memory):
    *given, _, out, log = arguments
    result, error = result_and_error(function, arguments)
    state = {"error": repr(error), "result": result, "log": log, "given": given, "memory": memory}
    return dict(leaves_of("", state)), out


def check_loop(seed, calls=24):
    """Raises if the fused function differs. Returns the headers of its native entries."""
    rng = random.Random(seed)
    dtypes = rng.choice([["f8", "f8"], ["f8", "f8"], ["f4", "f8"], ["f4", "f4"], ["i4", "f8"]])
    kinds = [*dtypes, rng.choice(["i8", "i1", "u1", "i4"])], rng.choice([int, float, np.float32])
    source = source_for(rng)
    with compiling_loops() as entries, loaded(source) as scope:
        functions = fo.fuse(scope["f"]), scope["f"]
        for call in range(calls):
            try:
                with warnings.catch_warnings(action="ignore"):
                    given = (arguments_for(seed * calls + call, kinds, scope["Box"]) for _ in "12")
                    ours, theirs = (
                        outcome_of(f, *x) for f, x in zip(functions, given, strict=True)
                    )
                    compare(*(_with_nans_equal(x) for x, _ in (ours, theirs)))
                    scale = np.abs(theirs[1][np.isfinite(theirs[1])]).max(initial=100)
                    np.testing.assert_allclose(ours[1], theirs[1], rtol=0, atol=1e-5 * scale)
            except Exception as error:
                error.add_note(f"seed {seed}, call {call}, {kinds}\n{source[len(DEFINITIONS) :]}")
                raise
    return entries


def _with_nans_equal(state):
    return {name: repr(x) if type(x) is float else x for name, x in state.items()}


def main(first, count):
    failed = compiled = 0
    for seed in range(int(first), int(first) + int(count)):
        try:
            compiled += bool(check_loop(seed))
        except Exception as error:
            failed += 1
            print(*traceback.format_exception(error, limit=-2), sep="", flush=True)
    print(f"{count} loops: {failed} failed, {compiled} compiled")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
