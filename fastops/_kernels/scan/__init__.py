"""Running totals along one axis."""
