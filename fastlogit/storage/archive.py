"""The model file: a zip archive of JSON and arrays. docs/saving.md has the format."""

import json
import os
import secrets
import zipfile
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .. import __version__
from ..matrices import Array
from .codec import SchemaError, decode, encode
from .migrations import migrate
from .schema import ESTIMATORS

FORMAT = "fastlogit model"
VERSION = 2


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write the fitted ``model`` to ``path``, replacing any file there atomically.

    A pipe or a device is written to, and stays what it is.

    Examples
    --------
    >>> import tempfile
    >>> import fastlogit as fl
    >>> model = fl.GLM("poisson").fit([[0], [0], [1], [1]], [3, 5, 14, 18])
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     fl.save(model, f"{directory}/counts.fastlogit")
    ...     fl.load(f"{directory}/counts.fastlogit").predict([[1]]).round(6)
    array([16.])
    """
    if type(model) not in ESTIMATORS:
        raise ValueError(
            "model must be one of fastlogit's own estimators, not a "
            f"{type(model).__name__}; use pickle for a pipeline or a subclass"
        )
    check_is_fitted(model)
    arrays: list[Array] = []
    tree = encode(model, arrays, type(model).__name__)
    members = {"model.json": json.dumps(tree, indent=1).encode()}
    for k, array in enumerate(arrays):
        np.save(buffer := BytesIO(), array, allow_pickle=False)
        members[f"{k}.npy"] = buffer.getvalue()
    header = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "n_arrays": len(arrays),
        "sha256": _compute_checksum(list(members.values())),
    }
    with zipfile.ZipFile(buffer := BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("header.json"), json.dumps(header))
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    if (path := Path(path)).exists() and not path.is_file():
        path.write_bytes(buffer.getbuffer())
    else:
        _write_atomically(path, buffer.getbuffer())


def _compute_checksum(members: list[bytes]) -> str:
    digest = sha256()
    for member in members:
        digest.update(member)
    return digest.hexdigest()


def _write_atomically(path: Path, content: memoryview) -> None:
    """Write ``content`` to a file beside ``path``, and rename it to ``path``."""
    path = path.resolve()
    temporary_path = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with temporary_path.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.is_file():
            temporary_path.chmod(path.stat().st_mode)
        temporary_path.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        temporary_path.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Any:
    """Return the model that `save` wrote to ``path``, in this or an earlier release.

    Loading runs no code from the file. A file that is damaged, lacks a field or has a
    newer format version raises ValueError.
    """
    with open(path, "rb") as file:
        try:
            seekable = file if file.seekable() else BytesIO(file.read())
            with zipfile.ZipFile(seekable) as archive:
                header = json.loads(archive.read("header.json"))
                if header["format"] != FORMAT:
                    raise KeyError(header["format"])
                if header["version"] <= VERSION:
                    return _read_model(archive, header)
        except (ImportError, MemoryError):
            raise
        except SchemaError as error:
            raise ValueError(f"{path} is not a valid model file: {error}") from None
        except Exception as error:
            raise ValueError(
                f"{path} is not a fastlogit model, or is truncated or damaged "
                f"({error!r})"
            ) from error
    raise ValueError(
        f"{path} has format version {header['version']}, from fastlogit "
        f"{header.get('written_by')}; this release reads up to {VERSION}, so upgrade it"
    )


def _read_model(archive: zipfile.ZipFile, header: dict[str, Any]) -> Any:
    """Verify the checksum in ``header``, and return the model in ``archive``."""
    members = [archive.read("model.json")]
    members += [archive.read(f"{k}.npy") for k in range(header["n_arrays"])]
    if _compute_checksum(members) != header["sha256"]:
        raise ValueError("the members do not match the checksum in the header")
    arrays = [np.load(BytesIO(member), allow_pickle=False) for member in members[1:]]
    arrays = [
        array.astype(array.dtype.newbyteorder("="), copy=False) for array in arrays
    ]
    tree = migrate(json.loads(members[0]), arrays, header["version"])
    model = decode(tree, arrays, tree["record"])
    if type(model) not in ESTIMATORS:
        raise SchemaError(f"it holds a {tree['record']}, which is not an estimator")
    return model
