"""erf in float32 as 32 short polynomials, for CPUs that can look them up in registers."""

from mpmath import mp

from fits import F32, Constants, Fit, polynomial

PIECES, STEP, DEGREE = 32, 0.125, 4


def piece(centre: float) -> Fit:
    """erf(centre + r) for |r| <= STEP / 2."""
    low, fixed = (-STEP / 2, []) if centre else (0, [0])
    with mp.workdps(30):
        return polynomial(lambda r: mp.erf(centre + r), low, STEP / 2, DEGREE, F32, fixed=fixed)


def constants() -> Constants:
    yield "STEP", STEP
    yield "END", 3.93  # in the last piece, and past where erf rounds to 1
    yield "BY_POWER", list(zip(*(piece(index * STEP) for index in range(PIECES)), strict=True))
