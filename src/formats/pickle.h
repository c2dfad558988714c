/* Python's pickles, of any protocol, as plain data. Nothing is ever imported or run: a pickle that
 * names a class or function is refused.
 *
 * No tree is built. Each string, and each container once it is complete, is handed to the caller to
 * fold into one value, so memory follows what the caller keeps.
 */
#pragma once

#include "formats/input.h"

#define FM_PICKLE_DEPTH_LIMIT 100
#define FM_PICKLE_OBJECT_LIMIT ((size_t)1 << 28)
#define FM_PICKLE_TEXT_LIMIT ((size_t)(16 * FM_MIB))

/* A kind from 0 to 15, and 60 bits of content. */
typedef uint64_t fm_pickled;

enum {
    FM_PICKLED_OTHER,  /* None, bytes, and numbers that are negative, fractional or huge */
    FM_PICKLED_NUMBER, /* or a bool */
    FM_PICKLED_OPEN,   /* private to the parser */
    FM_PICKLED_FIRST,  /* the caller's kinds start here */
};

static inline fm_pickled fm_pickled_make(unsigned kind, uint64_t content)
{
    return content << 4 | kind;
}

/* The content if the value is of this kind, else FM_UNKNOWN. */
static inline int64_t fm_pickled_as(fm_pickled value, unsigned kind)
{
    return (value & 15) == kind ? (int64_t)(value >> 4) : FM_UNKNOWN;
}

typedef struct fm_pickle_folder {
    int (*text)(fm_pickled *out, void *context, const char *text, size_t size);
    /* Tuples and sets are lists. A dictionary's items are its keys and values in turn. */
    int (*list)(fm_pickled *out, void *context, const fm_pickled *items, size_t count);
    int (*dictionary)(fm_pickled *out, void *context, const fm_pickled *items, size_t count);
} fm_pickle_folder;

bool fm_pickle_recognise(fm_slice head);

/* Gives the outermost value. FM_EABSENT if the pickle holds more than data. */
int fm_pickle_read(fm_pickled *out, fm_input *input, const fm_pickle_folder *folder, void *context);
