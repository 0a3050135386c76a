"""The functions of `torch.linalg`."""

from fastops import _registry

_registry.export(globals())
