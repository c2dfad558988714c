"""Another name for floodmark, submodules included."""

from floodmark._alias import install as _install

TYPE_CHECKING = False
if TYPE_CHECKING:
    from floodmark import *  # noqa: F403
    from floodmark import __version__ as __version__

_install(__name__, "floodmark")
