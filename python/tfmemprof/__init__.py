"""The old name for floodmark.tensorflow, submodules included."""

from floodmark._alias import install as _install

TYPE_CHECKING = False
if TYPE_CHECKING:
    from floodmark.tensorflow import *  # noqa: F403
    from floodmark.tensorflow import __version__ as __version__

_install(__name__, "floodmark.tensorflow")
