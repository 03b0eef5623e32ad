"""The dual problem of a kernel machine, and the methods that solve it."""
