"""Distances between points, and cross products."""
