"""Solvers for objectives with an L1 penalty, and for paths of penalties."""
