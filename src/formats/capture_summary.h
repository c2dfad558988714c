/* A closed segment's summary: all that the segment says, but with thinned series. A reader that
 * would thin them as much takes it in the segment's place. */
#pragma once

#include "base/buf.h"

/* The most points in a space's series. */
#define FM_SUMMARY_RESOLUTION 512

/* Appends the summary as one block. FM_EABSENT if the segment is damaged, or would shrink little.
 */
int fm_summary_put(fm_buf *out, const fm_buf *segment);
