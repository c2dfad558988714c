/* Every rank's peak and headroom. A job with fewer than two ranks has no rows of text. */
#pragma once

#include "formats/json_writer.h"
#include "model/job.h"
#include "render/screen.h"

/* With `all`, a row for each rank; else a summary. */
void fm_render_ranks_text(fm_screen *screen, const fm_job *job, bool all);

/* The members "world_size" and "ranks". */
void fm_render_ranks_json(fm_json *json, const fm_job *job);
