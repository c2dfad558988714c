/* What the kernel or a GPU's driver says of the space that a tracker follows. */
#pragma once

#include "record/survey.h"
#include "track/event.h"

typedef enum fm_track_space {
    FM_TRACK_ELSEWHERE, /* only its readings tell of it */
    FM_TRACK_HOST,
    FM_TRACK_GPU,
} fm_track_space;

typedef struct fm_track_place {
    fm_track_space space;
    int ordinal; /* these three as fm_survey_find_gpu() takes them */
    char uuid[96], pci[16];
} fm_track_place;

/* Bytes, or FM_UNKNOWN. */
typedef struct fm_charge_figures {
    int64_t used, free, total;
    bool whole_device; /* the driver does not say which part is this process's */
} fm_charge_figures;

#define FM_NO_CHARGE ((fm_charge_figures){FM_UNKNOWN, FM_UNKNOWN, FM_UNKNOWN, false})

/* Set `place` and `interval_ns`, and zero the rest. */
typedef struct fm_charge_source {
    fm_track_place place;
    int64_t interval_ns;
    fm_survey *survey;
    int64_t due_at, pool;
    bool found;
    size_t gpu;
    fm_charge_figures figures;
} fm_charge_source;

/* `pool` is what the allocator is known to hold. If it has moved, or with `afresh`, this waits a
 * little for the driver. Failures leave the figures unknown. */
fm_charge_figures fm_charge_read(fm_charge_source *source, int64_t pool, bool afresh);

/* Stops its threads. Reading again starts anew. */
void fm_charge_free(fm_charge_source *source);

/* Completes a reading with the figures, and keeps its used and free within its total. */
void fm_charge_apply(fm_reading *reading, const fm_charge_figures *figures);
