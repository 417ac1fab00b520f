"""The public GLM functions. None of them imports scikit-learn."""
