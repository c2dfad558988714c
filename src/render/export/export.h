/* Writing a job in other tools' formats, a file to each. */
#pragma once

#include "analyze/findings.h"

typedef struct fm_export {
    const fm_job *job;
    const fm_findings *findings;
    const char *space; /* the one to write, or NULL */
    FILE *stream;
    fm_buf text; /* not yet written to the stream */
    int error;   /* errno of the first write that failed, or 0 */
} fm_export;

/* Writes out the text once there is much of it, or with `all` in any case. */
void fm_export_drain(fm_export *export, bool all);

/* Whether a space is to be written, by a format that can hold them all. */
bool fm_export_wants(const fm_export *export, const fm_space *space);

/* For a format that holds one space: the one asked for, else the fullest GPU, else the host. With
 * `lines`, only spaces that have some count. Without, its readings must have dates. */
int fm_export_choose(const fm_session **session, uint32_t *space, const fm_export *export,
                     bool lines);

int fm_export_csv(fm_export *export);
int fm_export_gmprof(fm_export *export);
int fm_export_perfetto(fm_export *export);
int fm_export_pprof(fm_export *export);
int fm_export_prometheus(fm_export *export);
int fm_export_stormlog(fm_export *export);
