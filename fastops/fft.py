"""The functions of `torch.fft`."""

from fastops._core import registry as _registry

_registry.export(globals())
