"""Constants written by ci/fit.py, one module for each script in ci/fits."""
