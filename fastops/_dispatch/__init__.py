"""The way from a user's call to a plan, and the one cache of plans."""
