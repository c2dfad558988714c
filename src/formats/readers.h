/* The formats that have nothing to declare but themselves. */
#pragma once

#include "formats/format.h"

extern const fm_file_format fm_mprof_format;
extern const fm_file_format fm_nvidia_smi_format;
extern const fm_file_format fm_snapshot_format;
extern const fm_file_format fm_pprof_format;
extern const fm_file_format fm_stormlog_format;
extern const fm_file_format fm_log_format; /* any text, so it comes last */
