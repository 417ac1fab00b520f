"""Build the Cython kernels, once for each instruction set."""

import os
import platform
from glob import glob

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

SIMD_DIRECTORY = "fastlogit/backends/simd"
INSTRUCTION_SET_FLAGS = {"baseline": []}
if platform.machine().lower() in ("x86_64", "amd64"):
    INSTRUCTION_SET_FLAGS["avx2"] = ["-mavx2", "-mfma"]
    INSTRUCTION_SET_FLAGS["avx512"] = [
        *INSTRUCTION_SET_FLAGS["avx2"],
        *("-mavx512dq", "-mavx512vl", "-mprefer-vector-width=256"),
    ]
SANITIZER_FLAGS = []  # see .ci/sanitize
if os.environ.get("FASTLOGIT_SANITIZE"):
    SANITIZER_FLAGS = [
        "-fsanitize=address,undefined",
        "-fno-sanitize-recover=all",
        "-O1",
        "-g1",
    ]

extensions = [
    Extension(
        f"fastlogit.backends.simd._{name}",
        [f"{SIMD_DIRECTORY}/_{name}.pyx"],
        include_dirs=[SIMD_DIRECTORY, numpy.get_include()],
        depends=glob(f"{SIMD_DIRECTORY}/*/*.h"),
        define_macros=[
            ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"),
            # Kernels take their tile sizes as constant arguments, and stay in
            # registers only when they are inlined.
            ("CYTHON_INLINE", "inline __attribute__((always_inline))"),
        ],
        extra_compile_args=[
            "-O3",
            "-g0",
            "-fno-math-errno",
            "-fno-wrapv",
            *flags,
            *SANITIZER_FLAGS,
        ],
        extra_link_args=SANITIZER_FLAGS,
    )
    for name, flags in INSTRUCTION_SET_FLAGS.items()
]
extensions.append(Extension("fastlogit.api", ["fastlogit/api.pyx"]))

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build",
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
    options={"build_ext": {"parallel": len(extensions)}},
)
