"""Sufficient statistics and parameter estimates of the generative classifiers."""
