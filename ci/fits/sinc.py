"""The normalised sinc function."""

from mpmath import mp

from fits import PRECISIONS, Constants, polynomial, split


def constants() -> Constants:
    for p, degree in zip(PRECISIONS, (4, 8), strict=True):
        central = polynomial(lambda z: mp.sincpi(mp.sqrt(z)), 0, 0.25, degree, p, fixed=[1])
        yield f"SINC_{p.name}", central
        yield f"PI_LOG2_E_{p.name}", split(mp.pi / mp.ln2, p)
