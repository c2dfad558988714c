/* How many ranks do something at about the same time. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct fm_occasion {
    int64_t time;  /* on the job's common clock */
    size_t rank;   /* numbered from 0 */
    int64_t ranks; /* the answer: those with an occasion within the window, its own included */
} fm_occasion;

/* Sorts `count` items of `size` bytes by time, and sets their `ranks`. Each starts with an
 * fm_occasion, whose `rank` is under `rank_count`. */
int fm_count_together(void *items, size_t count, size_t size, size_t rank_count, int64_t window);
