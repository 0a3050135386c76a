"""The logistic function and the activations that are built on it."""

from mpmath import mp

from fits import PRECISIONS, Constants, polynomial, split


def constants() -> Constants:
    reach, gain = 0.5001 * mp.ln2, mp.sqrt(8 / mp.pi)
    for p, exp_degree, log_degree in zip(PRECISIONS, (5, 10), (4, 9), strict=True):
        yield f"LN2_{p.name}", split(mp.ln2, p)
        yield f"EXP_{p.name}", polynomial(mp.exp, -reach, reach, exp_degree, p, fixed=[1])
        quotient = polynomial(
            lambda z: 2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z), 0, 1 / 9, log_degree, p, fixed=[2]
        )
        yield f"TWICE_ATANH_{p.name}", quotient
        # The tanh form of gelu is x sigmoid(LINEAR x + CUBIC x**3).
        yield f"GELU_LINEAR_{p.name}", split(gain, p, bits=12)
        yield f"GELU_CUBIC_{p.name}", split(gain * mp.mpf("0.044715"), p)
