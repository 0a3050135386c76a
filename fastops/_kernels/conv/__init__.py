"""Convolution: forward, and transposed as several forward ones."""
