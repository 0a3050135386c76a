"""The functions of `torch.special`."""

from fastops._core import registry as _registry

_registry.export(globals())
