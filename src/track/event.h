/* A tracker's events as it keeps them: numbers only, until someone asks for the words. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "base/units.h"

/* Bytes, or FM_UNKNOWN. */
typedef struct fm_reading {
    int64_t allocated, reserved, active, inactive;
    int64_t used, free, total;
} fm_reading;

#define FM_NO_READING                                                                              \
    ((fm_reading){FM_UNKNOWN, FM_UNKNOWN, FM_UNKNOWN, FM_UNKNOWN, FM_UNKNOWN, FM_UNKNOWN,          \
                  FM_UNKNOWN})

/* What fills `total`: `used`, or without it the most that the allocator is known to hold. */
static inline int64_t fm_reading_load(const fm_reading *reading)
{
    return FM_MAX(reading->used, FM_MAX(reading->reserved, reading->allocated));
}

/* Text that events share. It never changes once an event has it. Any string may be NULL. */
typedef struct fm_track_note {
    atomic_size_t references;
    struct fm_track_note *parent; /* the enclosing phase */
    int64_t sequence;             /* of a phase's entry */
    uint64_t thread_id;
    const char *text;   /* a phase's name, or an event's context */
    const char *label;  /* a phase's thread name, or an event's type */
    const char *object; /* JSON: a phase's attributes, or more of an event's metadata */
    char bytes[];
} fm_track_note;

/* Copies the strings. NULL without memory. */
fm_track_note *fm_track_note_new(const char *text, const char *label, const char *object);
fm_track_note *fm_track_note_keep(fm_track_note *note);
void fm_track_note_free(fm_track_note *note);

typedef enum fm_track_kind {
    FM_TRACK_START,
    FM_TRACK_STOP,
    FM_TRACK_SAMPLE,
    FM_TRACK_PEAK,
    FM_TRACK_PASSED_PEAK, /* it came and went between two readings */
    FM_TRACK_ALLOCATION,
    FM_TRACK_DEALLOCATION,
    FM_TRACK_PHASE_ENTER,
    FM_TRACK_PHASE_EXIT,
    FM_TRACK_NOTED, /* its note has its type */
    FM_TRACK_CRITICAL,
    FM_TRACK_WARNING,
    FM_TRACK_LARGE_STEP,
    FM_TRACK_GROWTH,
    FM_TRACK_FRAGMENTATION,
    FM_TRACK_OVER_LIMIT,
} fm_track_kind;

typedef struct fm_track_event {
    fm_track_kind kind;
    bool whole_device; /* `used` may include other programs */
    int64_t time_ns;   /* Unix time */
    fm_reading reading;
    int64_t change;
    double figure;         /* an alert's percentage, ratio or bytes; a phase boundary's sequence */
    fm_track_note *note;   /* or NULL */
    fm_track_note *health; /* its `object` has the health keys; or NULL */
} fm_track_event;

/* "sample", "warning" and so on. */
const char *fm_track_event_type(const fm_track_event *event);
bool fm_track_event_is_alert(const fm_track_event *event);

/* A copy with references of its own, and how to give them up. */
fm_track_event fm_track_event_keep(const fm_track_event *event);
void fm_track_event_free(fm_track_event *event);

/* The latest events. It grows up to `limit`, which is at least 1; the rest starts zeroed. */
typedef struct fm_ring {
    size_t limit;
    fm_track_event *items;
    size_t first, count, capacity;
    int64_t added;
} fm_ring;

/* Keeps a copy. Without memory to grow, the oldest makes room. */
void fm_ring_add(fm_ring *ring, const fm_track_event *event);
/* Index 0 is the oldest. */
fm_track_event *fm_ring_at(const fm_ring *ring, size_t index);
/* Removes the oldest, whose references pass to the caller. */
fm_track_event fm_ring_take(fm_ring *ring);
/* Leaves it empty and usable. */
void fm_ring_free(fm_ring *ring);
