"""Resizing images, sampling them at given points, and cutting them into patches."""
