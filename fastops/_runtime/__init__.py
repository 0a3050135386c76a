"""Threads, memory and the C APIs: all that runs a kernel, and nothing about any one of them."""
