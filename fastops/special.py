"""The functions of `torch.special`."""

from fastops import _registry

_registry.export(globals())
