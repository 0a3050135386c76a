"""The commands of `python -m fastops`."""
