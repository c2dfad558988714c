/* The GPUs' part of a survey's view. */
#pragma once

#include "record/survey_poller.h"
#include "record/survey_tree.h"

/* The sentences that one tick gives. */
typedef struct fm_notes {
    fm_buf text; /* each ends with a NUL */
    size_t count;
} fm_notes;

typedef struct fm_gpus {
    fm_poller *poller; /* NULL where GPUs are left out */
    fm_claimants job;
    fm_gpu_reading reading;
    uint64_t shown; /* the number of the reading in `views` */
    FM_VEC(fm_survey_gpu) views;
    FM_VEC(unsigned) told; /* for each device, a bit for each note given */
    int64_t stalled_since;
    bool was_stalled, told_stalled, told_long_hang, told_failure;
} fm_gpus;

/* Free it after a failure too. */
int fm_gpus_open(fm_gpus *out, const fm_tree *tree);
void fm_gpus_free(fm_gpus *gpus);

int fm_gpus_update(fm_survey_view *view, fm_notes *notes, fm_gpus *gpus, const fm_tree *tree,
                   int64_t now);
void fm_gpus_refresh(fm_gpus *gpus, const fm_tree *tree, int64_t deadline);
int fm_gpus_hint(fm_gpus *gpus, uint64_t serial, size_t device, int64_t bytes);

/* As fm_survey_find_gpu(). */
int fm_gpus_find(bool *guessed, const fm_gpus *gpus, fm_tree *tree, int pid, int ordinal,
                 const char *uuid, const char *pci);

/* `text` is a sentence about `subject`, which may be "". */
void fm_notes_add(fm_notes *notes, const char *subject, const char *text);
