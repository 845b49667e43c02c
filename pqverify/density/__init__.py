"""Density estimation against PAC learning (arXiv:2302.06285).

A class is a 0/1 matrix with a row per hypothesis and a column per point, and a sample is a list of
column indices. Every constant here is reconstructed from the paper's arguments, and is not its own.

The public names are listed in `__init__.pyi`, and imported on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
