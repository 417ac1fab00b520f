"""The scikit-learn estimators. Each validates its input, calls a fit, and stores it."""
