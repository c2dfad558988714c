/* Turns a growing session into the batches of a capture.
 *
 * New entries of the session's tables are found unaided. Whatever one batch says, the next says
 * again, so losing a block loses only the readings inside it.
 */
#pragma once

#include "formats/capture_schema.h"

typedef struct fm_encoder fm_encoder;

/* Borrows the session. */
int fm_encoder_create(fm_encoder **out, fm_session *session);
void fm_encoder_free(fm_encoder *encoder);

/* Tells that an existing entry has changed. */
int fm_encoder_touch(fm_encoder *encoder, fm_record_type table, uint32_t index);

/* Gives a level's reading for the tick that fm_encoder_tick() will close. */
int fm_encoder_level(fm_encoder *encoder, uint32_t gauge_key, int64_t value, int64_t high);
int fm_encoder_tick(fm_encoder *encoder, int64_t time);

/* Sets what a site holds now, and the most that it has held since the last call. */
int fm_encoder_site(fm_encoder *encoder, uint32_t site, int64_t live, int64_t high);
/* Puts the sites that have changed into the open batch, as of the last tick. */
int fm_encoder_sites(fm_encoder *encoder);
/* Sets what a site held at a moment. */
int fm_encoder_moment(fm_encoder *encoder, uint32_t site, fm_moment moment, int64_t bytes);

enum {
    FM_FLUSH_SITES = 1 << 0,   /* with the sites' live bytes, which otherwise wait */
    FM_FLUSH_RESTATE = 1 << 1, /* with everything that a reader needs to start here */
};

/* Appends blocks that hold all that is new as of the last tick. */
int fm_encoder_flush(fm_buf *out, fm_encoder *encoder, unsigned flags);
