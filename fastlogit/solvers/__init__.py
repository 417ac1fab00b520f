"""Minimise an objective, and certify the result. See docs/architecture.md."""
