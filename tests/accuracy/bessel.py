"""References for the Bessel functions."""

REFERENCES = {}
