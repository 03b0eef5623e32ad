"""Kernel values: what each kernel is, and the evaluators that compute blocks of K and products."""
