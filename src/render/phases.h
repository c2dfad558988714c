/* Each phase's count, time and peaks. */
#pragma once

#include "formats/json_writer.h"
#include "model/job.h"
#include "render/screen.h"

/* Puts a blank row and the phases with the highest peaks, in at most `rows` rows after the blank
 * one, or all of them if `rows` is 0. Puts nothing for a job without phases. */
void fm_render_phases(fm_screen *screen, const fm_job *job, int rows);

/* Puts the member "phases". */
void fm_render_phases_json(fm_json *json, const fm_job *job);
