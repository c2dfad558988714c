#include "track/event.h"

#include <stdlib.h>
#include <string.h>

fm_track_note *fm_track_note_new(const char *text, const char *label, const char *object)
{
    const char *parts[] = {text, label, object};
    size_t sizes[FM_COUNT(parts)], total = 0;
    for (size_t i = 0; i < FM_COUNT(parts); i++)
        total += sizes[i] = parts[i] ? strlen(parts[i]) + 1 : 0;
    fm_track_note *note = malloc(sizeof *note + total);
    if (!note)
        return NULL;
    char *at = note->bytes;
    for (size_t i = 0; i < FM_COUNT(parts); at += sizes[i++])
        parts[i] = parts[i] ? memcpy(at, parts[i], sizes[i]) : NULL;
    atomic_init(&note->references, 1);
    note->parent = NULL;
    note->sequence = 0;
    note->thread_id = 0;
    note->text = parts[0];
    note->label = parts[1];
    note->object = parts[2];
    return note;
}

FM_HOT fm_track_note *fm_track_note_keep(fm_track_note *note)
{
    if (note)
        atomic_fetch_add_explicit(&note->references, 1, memory_order_relaxed);
    return note;
}

void fm_track_note_free(fm_track_note *note)
{
    while (note && atomic_fetch_sub(&note->references, 1) == 1) {
        fm_track_note *parent = note->parent;
        free(note);
        note = parent;
    }
}

const char *fm_track_event_type(const fm_track_event *event)
{
    static const char *const types[] = {
        [FM_TRACK_START] = "start",
        [FM_TRACK_STOP] = "stop",
        [FM_TRACK_SAMPLE] = "sample",
        [FM_TRACK_PEAK] = "peak",
        [FM_TRACK_PASSED_PEAK] = "peak",
        [FM_TRACK_ALLOCATION] = "allocation",
        [FM_TRACK_DEALLOCATION] = "deallocation",
        [FM_TRACK_PHASE_ENTER] = "phase_enter",
        [FM_TRACK_PHASE_EXIT] = "phase_exit",
        [FM_TRACK_CRITICAL] = "critical",
    };
    if (event->kind == FM_TRACK_NOTED)
        return event->note->label;
    return event->kind > FM_TRACK_CRITICAL ? "warning" : types[event->kind];
}

FM_HOT bool fm_track_event_is_alert(const fm_track_event *event)
{
    return event->kind >= FM_TRACK_CRITICAL ||
           (event->kind == FM_TRACK_NOTED && strcmp(event->note->label, "error") == 0);
}

FM_HOT fm_track_event fm_track_event_keep(const fm_track_event *event)
{
    fm_track_note_keep(event->note);
    fm_track_note_keep(event->health);
    return *event;
}

void fm_track_event_free(fm_track_event *event)
{
    fm_track_note_free(event->note);
    fm_track_note_free(event->health);
    event->note = event->health = NULL;
}

fm_track_event *fm_ring_at(const fm_ring *ring, size_t index)
{
    size_t at = ring->first + index;
    return &ring->items[at < ring->capacity ? at : at - ring->capacity];
}

fm_track_event fm_ring_take(fm_ring *ring)
{
    fm_track_event oldest = ring->items[ring->first];
    ring->first = ring->first + 1 < ring->capacity ? ring->first + 1 : 0;
    ring->count--;
    return oldest;
}

/* The ring is full. */
static void grow(fm_ring *ring)
{
    size_t capacity = FM_MIN(ring->limit, FM_MAX(ring->capacity * 2, 64));
    fm_track_event *items = reallocarray(ring->items, capacity, sizeof *items);
    if (!items)
        return;
    if (ring->first) {
        size_t oldest = ring->capacity - ring->first;
        memmove(items + capacity - oldest, items + ring->first, oldest * sizeof *items);
        ring->first = capacity - oldest;
    }
    ring->items = items;
    ring->capacity = capacity;
}

FM_HOT void fm_ring_add(fm_ring *ring, const fm_track_event *event)
{
    ring->added++;
    if (ring->count == ring->capacity && ring->capacity < ring->limit)
        grow(ring);
    if (!ring->capacity)
        return;
    if (ring->count == ring->capacity) {
        fm_track_event oldest = fm_ring_take(ring);
        fm_track_event_free(&oldest);
    }
    *fm_ring_at(ring, ring->count++) = fm_track_event_keep(event);
}

void fm_ring_free(fm_ring *ring)
{
    for (size_t i = 0; i < ring->count; i++)
        fm_track_event_free(fm_ring_at(ring, i));
    free(ring->items);
    *ring = (fm_ring){.limit = ring->limit};
}
