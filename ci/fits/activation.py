"""The logistic function and the activations that are built on it."""

from mpmath import mp

from fits import PRECISIONS, Constants, polynomial, split


def constants() -> Constants:
    gain = mp.sqrt(8 / mp.pi)
    for p, degree in zip(PRECISIONS, (4, 9), strict=True):
        quotient = polynomial(
            lambda z: 2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z), 0, 1 / 9, degree, p, fixed=[2]
        )
        yield f"TWICE_ATANH_{p.name}", quotient
        # The tanh form of gelu is x sigmoid(LINEAR x + CUBIC x**3).
        yield f"GELU_LINEAR_{p.name}", split(gain, p, bits=12)
        yield f"GELU_CUBIC_{p.name}", split(gain * mp.mpf("0.044715"), p)
