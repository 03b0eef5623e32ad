"""k-means on plain arrays."""
