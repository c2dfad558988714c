"""gmprof's functions, from floodmark.gmprof."""

from floodmark import __version__ as __version__
from floodmark.gmprof import vram_overview, vram_profile

__all__ = ["vram_overview", "vram_profile"]
