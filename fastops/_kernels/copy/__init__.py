"""Moving elements from one arrangement in memory to another."""
