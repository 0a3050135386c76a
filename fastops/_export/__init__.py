"""Reading and running the files of `torch.export.save`."""
