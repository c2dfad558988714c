/* What reading a capture whole and following one have in common. */
#pragma once

#include "formats/capture.h"
#include "formats/capture_decoder.h"

typedef struct fm_reading {
    fm_decoder decoder;
    fm_depth depth;
    fm_buf content;
    size_t sound;  /* where the last sound block of `content` ends */
    fm_buf damage; /* the first harm found, as a sentence */
    size_t harms;
    bool cut;         /* the last segment read ends inside a block */
    int64_t modified; /* of the last segment read, in Unix time */
    bool gzipped;     /* the last segment was, so offsets in it are not those of its file */
} fm_reading;

/* Starts with an empty session, which is the caller's to free. */
int fm_reading_begin(fm_reading *out, fm_depth depth, size_t resolution);

/* Decodes `content`: the segment at `path`, less `skipped` bytes of blocks after its header. */
int fm_reading_decode(fm_reading *state, const char *path, size_t skipped);

/* Whether the session's recorder is still at work. */
bool fm_reading_goes_on(const fm_reading *state);

/* Completes the session, and notes what it lacks. */
int fm_reading_conclude(fm_reading *state, bool goes_on);

/* All but the session. */
void fm_reading_free(fm_reading *state);
