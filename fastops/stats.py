"""Moving, grouped and NaN-skipping statistics, with the names of numbagg and bottleneck."""

__all__: list[str] = []
