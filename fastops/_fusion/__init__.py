"""`fuse` and `infer`.

A function is traced into a `graph` of calls. For given shapes, the calls are lowered to `nodes`,
which are put into `groups`. Each group becomes one of the `kernels`, and a `plan` runs them.
"""
