"""Build with `python setup.py build_ext --inplace`, then run `python main.py`."""

from Cython.Build import cythonize
from setuptools import Extension, setup

import tdispatch as td

extension = Extension("kernels", ["kernels.pyx"], include_dirs=[td.get_include()])
setup(ext_modules=cythonize(extension, include_path=[td.get_include()], language_level=3))
