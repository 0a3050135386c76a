"""`infer` and `Spec`: the shapes and dtypes of results, without data.

The function runs on `stand_ins`. Each call on one is described at once, by `op_calls` or
`numpy_calls`, which take and give `placeholders`.
"""
