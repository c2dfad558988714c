/* Fills a session from the batches of a capture, given in order. */
#pragma once

#include "formats/capture_schema.h"

/* Zeroed but for `session` to begin with. */
typedef struct fm_decoder {
    fm_session *session;
    bool excerpt; /* its series will continue others, so even a first reading of unknown is news */
    size_t malformed;            /* records that made no sense */
    size_t gaps;                 /* places where batches are missing, the very start apart */
    int64_t first_gap, gap_time; /* when the first began, and how long they last together */
    int64_t first_time;          /* of the first batch */
    bool starts_late;            /* the first batch is not the recording's first */

    uint64_t first_number, batch_number;
    int64_t time;
    FM_VEC(struct fm_decoder_base) bases; /* by gauge key */
    FM_VEC(struct fm_decoder_history) histories;
} fm_decoder;

/* Fails only for lack of memory. */
int fm_decoder_batch(fm_decoder *decoder, fm_wire batch);

/* Takes a segment's first batch in place of the whole segment, if it is a summary that can stand
 * for it. Returns 1 if so, else 0. */
int fm_decoder_summary(fm_decoder *decoder, fm_wire batch);

/* The tables that fm_decoder_finish() thins or sorts, which spoils them for later batches. */
#define FM_DECODER_TIDIED(X) X(notes) X(phase_peaks) X(spans) X(settings) X(holders) X(cache_states)

/* Completes the session after the last batch. */
int fm_decoder_finish(fm_decoder *decoder);
void fm_decoder_free(fm_decoder *decoder);
