"""Save fitted models to files, and load them. docs/saving.md specifies the format.

- `archive`: the zip container, with `save` and `load`.
- `codec`: converts between Python objects and a JSON tree with a list of arrays.
- `schema`: the record kinds, and the attribute that each of their fields stores.
- `migrations`: upgrades the tree of an earlier format version.
"""
