"""Fusing the steps of several calls into fewer kernels. Start at `schedule.py`."""
