"""Solvers for objectives without an L1 penalty."""
