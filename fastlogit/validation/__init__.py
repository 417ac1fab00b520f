"""Convert user input to the forms that the kernels read, or raise ValueError.

A ``name`` argument is the name of the user's argument, for error messages. ``names``
are the column names of X, or None.
"""
