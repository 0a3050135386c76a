"""References for igamma and igammac."""

REFERENCES = {}
