"""Turning Python functions into machine code, once per machine."""
