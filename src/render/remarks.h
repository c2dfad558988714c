/* What a reader of a report should know about the recording. */
#pragma once

#include "model/job.h"

/* A zeroed one is empty. */
typedef struct fm_remarks {
    FM_VEC(fm_note) list; /* each once, warnings first */
    fm_pool pool;
} fm_remarks;

int fm_remarks_gather(fm_remarks *out, const fm_job *job);
void fm_remarks_free(fm_remarks *remarks);
