/* What can be recorded on this machine. */
#pragma once

#include "record/survey.h"
#include "render/screen.h"

typedef struct fm_machine_info {
    const fm_survey_view *view;
    const char *probe;    /* its path, or NULL */
    const char *no_probe; /* why not */
} fm_machine_info;

void fm_render_machine_text(fm_screen *screen, const fm_machine_info *info);
void fm_render_machine_json(fm_buf *out, const fm_machine_info *info);
