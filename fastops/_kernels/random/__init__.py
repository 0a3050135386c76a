"""Random numbers from a counter-based generator, so that blocks may run in any order."""
