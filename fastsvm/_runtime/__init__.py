"""What every subject runs on: threads, the BLAS limit, buffers, instruction sets and progress."""
