"""Fourier transforms: our kernels, vectorised across the batch, and pocketfft for the rest."""
