"""Walks along lines that each have a lane: running states, groups and ranks, for `fo.stats`."""
