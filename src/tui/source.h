/* The job in view: loading it, keeping up with it, and judging it. */
#pragma once

#include "api/report.h"
#include "formats/capture.h"
#include "render/remarks.h"

/* A zeroed one has no job. */
typedef struct tui_source {
    fm_names paths;
    char *only; /* one session's id, or NULL for the newest job */
    fm_report report;
    fm_remarks remarks;
    FM_VEC(fm_follower *) followers; /* for each session; NULL once there is no more to come */
    uint64_t signature;              /* of the paths when they were loaded */
    uint64_t judged;                 /* of the statuses and events when they were analysed */
    bool stale;                      /* there are readings that were not analysed */
    int64_t load_due, analysis_due;
} tui_source;

/* On failure the source stays as it was. */
int tui_source_open(tui_source *source, const char *const *paths, size_t count, const char *only);

/* Takes in what is new. Returns 1 if anything was. Unless `thorough`, the costly parts keep to a
 * small share of a core. */
int tui_source_update(tui_source *source, bool thorough);

bool tui_session_live(const fm_session *session);
bool tui_source_live(const tui_source *source);
void tui_source_free(tui_source *source);

/* When to repeat work that began at CPU time `began`, so that it takes a 400th of a core. */
int64_t tui_cpu_time(void);
int64_t tui_next_due(int64_t began, int64_t soonest, int64_t latest);

/* Changes when anything in the paths does, without reading it. */
uint64_t tui_paths_signature(const char *const *paths, size_t count);

int tui_names_add(fm_names *names, const char *text);
