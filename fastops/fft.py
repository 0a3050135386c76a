"""The functions of `torch.fft`."""

from fastops import _ops, _registry  # noqa: F401 - importing _ops fills the registry

globals().update(_registry.namespace("fft"))
