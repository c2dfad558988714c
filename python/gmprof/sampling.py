"""Names from floodmark.gmprof, where gmprof has them."""

from floodmark.gmprof import vram_for_pid as vram_for_pid
from floodmark.gmprof import vram_for_process as vram_for_process
