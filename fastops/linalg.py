"""The functions of `torch.linalg`."""

from fastops import _ops, _registry  # noqa: F401 - importing _ops fills the registry

globals().update(_registry.namespace("linalg"))
