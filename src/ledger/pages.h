/* Memory straight from the kernel, which neither calls nor is seen by an interposed allocator. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "ledger/layout.h"

/* Zeroed private memory, or NULL. */
void *fm_pages_new(size_t size);
/* The same, but absent from forked children, which would only pay to copy it. */
void *fm_pages_new_unforked(size_t size);
/* NULL leaves `pages` as they were. */
void *fm_pages_resize(void *pages, size_t size, size_t new_size);
void fm_pages_free(void *pages, size_t size);

/* The start of one part of a ledger. It grows, and may move, without the file's descriptor, so a
 * ledger takes address space in proportion to its content. */
typedef struct fm_window {
    void *data;
    size_t size, limit;
} fm_window;

/* Maps the first page of every part, or none. */
bool fm_windows_open(fm_window parts[FM_PARTS], int fd, unsigned halvings);
void fm_windows_close(fm_window parts[FM_PARTS]);
/* Whether the window now shows `size` bytes. */
bool fm_window_reach(fm_window *window, size_t size);
