"""Property-based verification for learning under distribution shift.

Names are imported on first use, so that `pqverify --help` and unrelated pytest runs stay quick.
They are listed in `__init__.pyi`, which editors and type checkers read too.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
