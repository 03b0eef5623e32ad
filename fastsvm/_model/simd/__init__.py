"""Vector loops, which are built once for each instruction set."""
