"""The functions of `torch.fft`."""

from fastops import _registry

_registry.export(globals())
