"""Nystroem features: a kernel's values at a few landmarks, computed from the rows when needed."""
