"""Booster's public names, which `__init__.pyi` lists. All the modules below this one are private.

A name is imported on first use, so that a plugin's entry point and `booster --help` stay quick.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
