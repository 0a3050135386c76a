"""What to write for a name that a user may expect in `fastops`, but that it lacks."""

_DTYPES = {
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "cfloat": "complex64",
    "cdouble": "complex128",
}
_IN_NUMPY = "array e finfo iinfo inf nan newaxis pi"
_IN_STATS = "bfill ffill nanargmax nanargmin nanmax nanmin nanstd nanvar"
_AUTOGRAD = "detach enable_grad inference_mode no_grad set_grad_enabled"

ADVICE = {
    **{name: f"the dtype is fastops.{ours}" for name, ours in _DTYPES.items()},
    **{name: f"use numpy.{name}" for name in _IN_NUMPY.split()},
    **{name: f"use fastops.stats.{name}" for name in _IN_STATS.split()},
    **{f"new_{x}": f"use fastops.{x} with dtype=x.dtype" for x in "empty full ones zeros".split()},
    **dict.fromkeys(_AUTOGRAD.split(), "there is no autograd, so leave it out"),
    **dict.fromkeys(["cpu", "cuda", "device"], "all runs on the CPU, so leave it out"),
    **dict.fromkeys(["to", "type_as"], "use x.astype(dtype)"),
    "contiguous": "use numpy.asarray(x, order='C')",
    "dim": "use x.ndim",
    "Generator": "use numpy.random.default_rng(seed)",
    "load": "use numpy.load for arrays, and fastops.export.load for an exported model",
    "nn": "the functions of torch.nn.functional are in fastops itself, and there are no modules",
    "Tensor": "tensors are of type numpy.ndarray, and fastops.tensor makes one",
}
