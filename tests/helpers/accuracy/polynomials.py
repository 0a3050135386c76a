"""The orthogonal polynomials by their textbook recurrences."""

import numpy as np

from accuracy.reference import mp


def chebyshev(slope, offset, shifted):
    def step(k, x, before, value):
        x = 2 * x - 1 if shifted else x
        return 2 * x * value - before if k else slope * x + offset

    return step


# From the values at degrees k - 1 and k to the next.
RECURRENCES = {
    **{
        f"{prefix}chebyshev_polynomial_{kind}": chebyshev(*first, shifted=bool(prefix))
        for prefix in ("", "shifted_")
        for kind, first in {"t": (1, 0), "u": (2, 0), "v": (2, -1), "w": (2, 1)}.items()
    },
    "hermite_polynomial_h": lambda k, x, p, q: 2 * x * q - 2 * k * p,
    "hermite_polynomial_he": lambda k, x, p, q: x * q - k * p,
    "laguerre_polynomial_l": lambda k, x, p, q: ((2 * k + 1 - x) * q - k * p) / (k + 1),
    "legendre_polynomial_p": lambda k, x, p, q: ((2 * k + 1) * x * q - k * p) / (k + 1),
}


def exact_and_size(name, x, n):
    """The values at whole degrees from 0 up, and the largest size at any degree so far."""

    def one(x, n):
        x, before, value, size = mp.mpf(x), 0, 1, 1
        for k in range(int(n)):
            before, value = value, RECURRENCES[name](k, x, before, value)
            size = max(size, abs(value))
        return float(value), float(size)

    with np.errstate(over="ignore"):
        return np.vectorize(one)(x.astype(float), n)
