"""Stochastic gradient descent (SGD), for the online estimators."""
