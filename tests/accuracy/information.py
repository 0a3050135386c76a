"""References for sinc, logit and the terms of entropies."""

REFERENCES = {}
