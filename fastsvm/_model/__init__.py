"""A fitted kernel model: its decision values, votes and probabilities."""
