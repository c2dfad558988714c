"""Names from floodmark.gmprof, where gmprof has them."""

from floodmark.gmprof import fmt_bytes as fmt_bytes
from floodmark.gmprof import is_nvml_available as is_nvml_available
from floodmark.gmprof import nvml_init as nvml_init
from floodmark.gmprof import nvml_shutdown as nvml_shutdown
from floodmark.gmprof import total_bytes as total_bytes
from floodmark.gmprof import used_bytes as used_bytes
