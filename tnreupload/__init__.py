"""Learn quantum circuits that turn classical noise into families of quantum states.

The public names are listed in `__init__.pyi`. They load on first use, because importing JAX and
quimb takes seconds.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
