"""Running a model that `torch.export.save` wrote, without PyTorch."""

from fastops._export.model import Model, load

__all__ = ["Model", "load"]
