"""Training data, and passes over it: a kernel on chunks of rows, then a reduction."""
