"""Rows that are not in memory: chunks, Parquet files and Dask collections."""
