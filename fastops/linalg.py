"""The functions of `torch.linalg`."""

from fastops._core import registry as _registry

_registry.export(globals())
