"""Read and rewrite the members of a model file, keeping its checksum valid."""

import json
import zipfile
from hashlib import sha256


def read_members(path):
    """Return the content of each member of the archive at ``path``, by name."""
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_members(path, members):
    """Write ``members`` to ``path``, with their checksum in the header."""
    members = dict(members)
    header = json.loads(members.pop("header.json"))
    header["sha256"] = sha256(b"".join(members.values())).hexdigest()
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in ({"header.json": json.dumps(header)} | members).items():
            archive.writestr(name, content)


def list_records(tree):
    """Yield every record in the JSON ``tree``, the outermost first."""
    if isinstance(tree, dict):
        if "fields" in tree:
            yield tree
        tree = list(tree.values())
    for item in tree if isinstance(tree, list) else ():
        yield from list_records(item)
