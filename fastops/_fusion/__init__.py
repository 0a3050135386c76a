"""`fuse`: the user's Python runs on every call, and its stretches of array code run as kernels.

`rewriting` gives a function a *twin*, in which each *region* of straight-line code is one call. The
first time that a region meets some types, `tracing` follows its instructions as far as they are
array code. That *stretch* becomes a *variant*: guards, and one call of a cached plan. `calls` says
what NumPy's functions and our ops leave for that plan to do, and `_graph` fuses it.
`loops` compiles whole loop nests.
"""
