/* Times the block that set a space's peak, which may come and go between two ticks. */
#pragma once

#include "record/books.h"

/* Between fm_books_open() and fm_books_close(). Keeps one FM_EVENT_SPIKE for each space. */
int fm_spikes_update(fm_books *books, fm_recording *recording);
