/* High-water marks of this process's resident set. Any number may be open, on any threads.
 *
 * Each is the highest of the kernel's mark if that has moved, the readings of releases.h, and those
 * of a thread that looks every millisecond while a mark is open. */
#pragma once

#include "high_marks.h"

/* Call it with the GIL. */
int fm_resident_watch_open(fm_high_mark **out);
/* Only `allocated` is known. */
fm_totals fm_resident_watch_high(fm_high_mark *watch);
void fm_resident_watch_free(fm_high_mark *watch);
