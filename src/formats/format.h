/* What a reader gives the loader. The table of formats is in load.c. */
#pragma once

#include "formats/input.h"

/* A format is read from files, from directories or from both; the other pair is NULL.
 *
 * A reader adds its sessions to `out`, each created with `resolution`, and fails with FM_EINPUT if
 * it finds none, or with FM_EABSENT if the file proves to be something else altogether. Where it
 * leaves a session's `id`, `path` or `origin` unset, the loader sets them.
 */
typedef struct fm_file_format {
    const char *name; /* for people: "nvidia-smi log" */
    bool whole;       /* a report shows all of a file's sessions, not just its newest job */

    bool (*recognise)(fm_slice head);
    int (*read)(fm_job *out, fm_input *input, size_t resolution);

    bool (*recognise_directory)(const char *path);
    int (*read_directory)(fm_job *out, const char *path, size_t resolution);
} fm_file_format;

/* Adds a session that is FM_COMPLETED and otherwise blank. The job owns it. Its start may be set
 * later: the loader puts sessions in order. */
int fm_format_session(fm_session **out, fm_job *job, size_t resolution);

/* "gpu3", or "gpu" for an unknown index. */
fm_label fm_format_gpu_name(int64_t index);

/* Adds a reading of `used`. One that is out of order counts for the peak, with a warning. */
int fm_format_sample(fm_session *session, uint32_t space, int64_t time, int64_t bytes);
/* The same, where each space has an order of its own, and `latest` is this one's time so far. */
int fm_format_sample_after(fm_session *session, uint32_t space, int64_t latest, int64_t time,
                           int64_t bytes);
