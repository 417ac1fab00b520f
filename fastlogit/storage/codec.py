"""Convert between a model and a JSON tree with a list of arrays.

Decoding runs no code from the tree: it builds only the classes that `schema` lists.
In both directions, ``path`` names the value for error messages, as in ``GLM.basis``.
"""

import datetime
import math
import sys
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ..matrices import Array
from .schema import SCHEMAS, RecordSchema, get_record_kind

_UNSET = {"unset": True}  # the value of an optional field whose attribute is absent
_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "dict": dict}
_RANGES: dict[str, Any] = {"slice": slice, "range": range}
_DATES: dict[str, Any] = {"date": datetime.date, "datetime": datetime.datetime}
_UNSAVED_ATTRIBUTES = ("_metadata_request",)  # scikit-learn's routing requests


class SchemaError(ValueError):
    """A record in a model file does not have the fields that its schema lists."""


def encode(value: Any, arrays: list[Array], path: str) -> Any:
    """Return ``value`` as a JSON tree, and append its arrays to ``arrays``."""
    value_type = type(value)

    def encode_items(items: Any) -> list[Any]:
        return [encode(item, arrays, path) for item in items]

    if value is None or value_type in (bool, int, str):
        return value
    if value_type is float:
        return value if math.isfinite(value) else {"float": repr(value)}
    if value_type is list:
        return encode_items(value)
    if value_type in (tuple, set):
        return {value_type.__name__: encode_items(value)}
    if value_type is dict:
        return {"dict": [encode_items(pair) for pair in value.items()]}
    if value_type in _RANGES.values():
        bounds = value.start, value.stop, value.step
        return {value_type.__name__: encode_items(bounds)}
    if value_type in _DATES.values():
        return {value_type.__name__: value.isoformat()}
    if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
        return {"objects": encode_items(value.ravel()), "shape": value.shape}
    if isinstance(value, np.ndarray | np.generic):
        arrays.append(np.asarray(value))
        return {"array" if isinstance(value, np.ndarray) else "scalar": len(arrays) - 1}
    if kind := get_record_kind(value):
        return _encode_record(value, kind, arrays, path)
    if pandas := sys.modules.get("pandas"):
        if value_type is pandas.Interval:
            return {"interval": encode_items((value.left, value.right, value.closed))}
        if value_type is pandas.Timestamp:
            return {"timestamp": value.isoformat()}
        if isinstance(value, pandas.Series | pandas.Index):  # in a parameter
            has_labels = value_type is pandas.Series and not isinstance(
                value.index, pandas.RangeIndex
            )
            return encode(
                value.to_dict() if has_labels else value.tolist(), arrays, path
            )
    description = "your own code" if _is_user_code(value) else "an object"
    raise ValueError(
        f"{path} holds {description} ({value!r}), which a model file cannot store; use "
        "pickle for such a model"
    )


def _is_user_code(value: Any) -> bool:
    """Return whether ``value`` is a function, or a custom basis, family or density."""
    module = type(value).__module__
    return (
        module.startswith("fastlogit")
        or (callable(value) and not module.startswith("sklearn"))
        or hasattr(value, "log_partition")
    )


def _encode_record(
    instance: Any, kind: str, arrays: list[Array], path: str
) -> dict[str, Any]:
    """Return the record of ``instance``, whose schema is ``SCHEMAS[kind]``.

    Attributes that the schema does not list are kept apart, under ``"attributes"``.
    """
    schema = SCHEMAS[kind]
    values, fields = dict(_get_attributes(instance, schema)), {}
    for field, attribute in schema.fields.items():
        if attribute in values:
            fields[field] = encode(values.pop(attribute), arrays, f"{path}.{attribute}")
        elif field in schema.optional:
            fields[field] = _UNSET
        else:
            raise ValueError(
                f"{path} has no attribute {attribute!r}, which a model file requires; "
                "fit the model again"
            )
    extra_attributes = {
        name: encode(value, arrays, f"{path}.{name}")
        for name, value in values.items()
        if name not in _UNSAVED_ATTRIBUTES
        and not isinstance(getattr(type(instance), name, None), cached_property)
    }
    record = {"record": kind, "fields": fields}
    return record | {"attributes": extra_attributes} if extra_attributes else record


def _get_attributes(instance: Any, schema: RecordSchema) -> Mapping[str, Any]:
    """Return the values to store for ``instance``, by attribute name."""
    if schema.export:
        return schema.export(instance)
    return instance._asdict() if hasattr(instance, "_asdict") else vars(instance)


def decode(tree: Any, arrays: list[Array], path: str) -> Any:
    """Return the value that `encode` stored as ``tree`` and ``arrays``."""
    if isinstance(tree, list):
        return [decode(item, arrays, path) for item in tree]
    if not isinstance(tree, dict):
        return tree
    if "record" in tree:
        return _decode_record(tree, arrays, path)
    (tag,) = tree.keys() - {"shape"}
    content = decode(tree[tag], arrays, path)
    if tag in ("array", "scalar"):
        return arrays[content] if tag == "array" else arrays[content][()]
    if tag == "objects":
        return np.fromiter(content, object, len(content)).reshape(tree["shape"])
    if tag == "float":
        return float(content)
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](content)
    if tag in _RANGES:
        return _RANGES[tag](*content)
    if tag in _DATES:
        return _DATES[tag].fromisoformat(content)
    if tag in ("interval", "timestamp"):
        import pandas as pd

        return pd.Interval(*content) if tag == "interval" else pd.Timestamp(content)
    raise SchemaError(f"{path} has a value with the unknown tag {tag!r}")


def _decode_record(record: dict[str, Any], arrays: list[Array], path: str) -> Any:
    """Check ``record`` against its schema, and return the instance that it stores."""
    if record["record"] not in SCHEMAS:
        raise SchemaError(f"{path} has the unknown record kind {record['record']!r}")
    schema = SCHEMAS[record["record"]]
    _check_record(record, schema, path)
    values = {
        schema.fields[field]: decode(tree, arrays, f"{path}.{field}")
        for field, tree in record["fields"].items()
        if tree != _UNSET
    }
    if schema.build:
        return schema.build(**values)
    if issubclass(schema.record_class, tuple):
        return schema.record_class(**values)
    instance: Any = object.__new__(schema.record_class)
    vars(instance).update(values)
    for name, tree in record.get("attributes", {}).items():
        vars(instance)[name] = decode(tree, arrays, f"{path}.{name}")
    return instance


def _check_record(record: dict[str, Any], schema: RecordSchema, path: str) -> None:
    """Raise SchemaError unless ``record`` has exactly the fields of ``schema``."""
    fields, extra_attributes = record["fields"], record.get("attributes", {})
    missing = [
        field
        for field in schema.fields
        if field not in fields
        or (fields[field] == _UNSET and field not in schema.optional)
    ]
    if missing:
        raise SchemaError(f"{path} lacks the required fields {missing}")
    accepts_attributes = not (schema.build or issubclass(schema.record_class, tuple))
    unknown = [field for field in fields if field not in schema.fields]
    unknown += [
        name
        for name in extra_attributes
        if not accepts_attributes or name in schema.fields.values()
    ]
    if unknown:
        raise SchemaError(f"{path} has the unknown fields {unknown}")
