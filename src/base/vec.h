/* Typed growable arrays. A zeroed one is empty. Growing moves the items. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#include "base/error.h"

#define FM_VEC(type)                                                                               \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses): a type */                              \
        size_t count, capacity;                                                                    \
    }

/* Makes room for `wanted` items in the array that `*items` points to; new room is zeroed. */
int fm_vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);

/* The same without the zeroing, so that room which is never used takes no memory. */
int fm_vec_grow_untouched(void *items, size_t *capacity, size_t wanted, size_t item_size);

/* These three evaluate to 0 or FM_ENOMEM, and evaluate `vec` more than once. */
#define FM_RESERVE(vec, wanted)                                                                    \
    ((vec)->items && (size_t)(wanted) <= (vec)->capacity                                           \
         ? 0                                                                                       \
         : fm_vec_grow(&(vec)->items, &(vec)->capacity, (wanted),                                  \
                       sizeof(__typeof__(*(vec)->items))))

#define FM_PUSH(vec, ...)                                                                          \
    (FM_RESERVE(vec, (vec)->count + 1) < 0 ? FM_ENOMEM                                             \
                                           : ((vec)->items[(vec)->count++] = (__VA_ARGS__), 0))

/* Raises the count to at least `wanted`. Items that were never in use are zero. */
#define FM_EXTEND(vec, wanted)                                                                     \
    (FM_RESERVE(vec, wanted) < 0                                                                   \
         ? FM_ENOMEM                                                                               \
         : ((vec)->count = (vec)->count < (size_t)(wanted) ? (size_t)(wanted) : (vec)->count, 0))

#define FM_RELEASE(vec)                                                                            \
    (free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)

#define FM_SORT(vec, compare)                                                                      \
    ((vec)->count ? qsort((vec)->items, (vec)->count, sizeof(__typeof__(*(vec)->items)), compare)  \
                  : (void)0)

/* Declares `item`, a pointer to each item in turn. The body must not grow the array. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a declarator */
#define FM_EACH(item, vec)                                                                         \
    for (__typeof__(*(vec)->items) *item = (vec)->items;                                           \
         item && item < (vec)->items + (vec)->count; item++)

/* Drops the items of which `condition` is false. */
#define FM_KEEP(item, vec, condition)                                                              \
    do {                                                                                           \
        size_t fm_kept_ = 0;                                                                       \
        FM_EACH (item, vec)                                                                        \
            if (condition)                                                                         \
                (vec)->items[fm_kept_++] = *item;                                                  \
        (vec)->count = fm_kept_;                                                                   \
    } while (0)
/* NOLINTEND(bugprone-macro-parentheses) */
