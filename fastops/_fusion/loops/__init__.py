"""Loops over scalars and short slices, as native code.

`sites` decides when a loop is worth it. `statements` and `expressions` then trace its syntax tree
for the types at hand, and `entering` runs the result. Whatever native code cannot do exactly, it
*hands back*: it stops before that statement, and the twin goes on from there in Python.
"""
