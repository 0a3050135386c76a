"""Ops that fold a row and then map it, such as softmax."""
