"""Likelihoods, standard errors, tests and summary tables, by R's conventions."""
