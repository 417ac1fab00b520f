"""The Hessian as an operator, and the exact and approximate ways to invert it."""
