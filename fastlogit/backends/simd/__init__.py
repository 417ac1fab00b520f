"""The Cython kernels. `active` is the build for this CPU; `module.pxi` is the index."""

import os
from importlib import import_module
from typing import Any


def load_build(instruction_set: str) -> Any:
    """Return the extension module that was compiled for ``instruction_set``."""
    try:
        return import_module(f"{__name__}._{instruction_set}")
    except ModuleNotFoundError as error:
        raise ImportError(
            "fastlogit's compiled kernels are missing. If this is a source checkout, "
            "build them in place with `pip install -e .`"
        ) from error


#: The instruction sets that this CPU can run, the fastest last.
AVAILABLE = load_build("baseline").get_supported_instruction_sets()
INSTRUCTION_SET = os.environ.get("FASTLOGIT_ISA") or AVAILABLE[-1]
if INSTRUCTION_SET not in AVAILABLE:
    raise ImportError(
        f"FASTLOGIT_ISA is {INSTRUCTION_SET!r}, but this CPU runs only {AVAILABLE}"
    )

active = load_build(INSTRUCTION_SET)
