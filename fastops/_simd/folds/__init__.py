"""Reductions and scans, each as a start, a step, a merge and a finish."""
