"""gmprof's functions, from floodmark.gmprof."""

from floodmark import __version__ as __version__
from floodmark.gmprof import *  # noqa: F403
from floodmark.gmprof import __all__ as __all__
