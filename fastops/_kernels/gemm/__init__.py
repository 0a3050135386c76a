"""Matrix products: `product` is the way in, and `tile` is the arithmetic at the bottom."""
