"""What `fastops.stats` offers. These are no ops: they follow NumPy's rules, not torch's."""
