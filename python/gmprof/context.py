"""Names from floodmark.gmprof, where gmprof has them."""

from floodmark.gmprof import OverviewStats as OverviewStats
from floodmark.gmprof import ProfileStats as ProfileStats
from floodmark.gmprof import vram_overview as vram_overview
from floodmark.gmprof import vram_profile as vram_profile
