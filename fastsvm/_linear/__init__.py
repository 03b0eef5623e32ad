"""Linear machines: one weight vector per output, with the intercept as its last entry."""
