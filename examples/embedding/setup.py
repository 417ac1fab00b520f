from Cython.Build import cythonize
from setuptools import setup

import fastlogit

setup(ext_modules=cythonize("rolling.pyx", include_path=[fastlogit.get_include()]))
