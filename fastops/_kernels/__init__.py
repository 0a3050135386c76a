"""The loops, and the planning of their blocks. Each package is one kind of kernel."""
