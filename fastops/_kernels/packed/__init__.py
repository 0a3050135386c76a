"""Products and convolutions whose weights never change, as in a model. Channels come last."""
