"""Find the parameters that have no estimate: aliased and separated ones."""
