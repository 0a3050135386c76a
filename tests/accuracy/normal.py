"""References for erfc and the normal distribution."""

REFERENCES = {}
