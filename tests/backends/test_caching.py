"""Numba's disk cache is optional."""

from numba.core import caching

from fastlogit.backends.reference.caching import compile_cached


def add_one(value):
    return value + 1


def test_compilation_without_a_writable_directory(monkeypatch):
    def refuse_directory(*arguments, **keywords):
        raise PermissionError("read-only file system")

    monkeypatch.setattr(caching.os, "makedirs", refuse_directory)
    compiled = compile_cached(add_one)
    assert compiled(1) == 2
    assert compiled.stats.cache_path is None
