"""Turn the columns of X into model terms: encodings, bases and kernel features."""
