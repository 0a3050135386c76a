"""References for the gamma function and its relatives."""

REFERENCES = {}
