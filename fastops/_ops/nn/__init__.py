"""The layers and losses of neural networks."""
