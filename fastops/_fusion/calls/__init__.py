"""What the calls of a stretch mean, as steps on `Ref`s."""
