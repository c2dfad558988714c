/* One session of tracking this process's memory from inside it.
 *
 * With a meter, a thread of the tracker's own samples it, and what the caller supplies only adds
 * detail. Without one, the caller supplies every reading. The tracker never calls out, so nothing
 * that the caller does can stall it. Any thread may make any call. A forked child may only free it.
 */
#pragma once

#include "track/charge.h"
#include "track/journal.h"
#include "track/meter.h"

typedef struct fm_tracker fm_tracker;

typedef struct fm_tracker_options {
    fm_track_voice voice; /* its strings are copied */
    fm_track_place place;
    fm_meter meter; /* zeroed for none; the tracker closes it, even if opening fails */
    int64_t interval_ns;
    size_t history; /* items in each */
    fm_sink *sink;  /* borrowed until the stop, or NULL */
} fm_tracker_options;

int fm_tracker_open(fm_tracker **out, const fm_tracker_options *options);
void fm_tracker_free(fm_tracker *tracker);

int fm_tracker_start(fm_tracker *tracker);
/* Ends the ticks, and with them fm_tracker_await_tick(). */
void fm_tracker_halt(fm_tracker *tracker);
/* Halts, adds the last event, and lets go of the sink and the driver. */
void fm_tracker_stop(fm_tracker *tracker);

void fm_tracker_set_thresholds(fm_tracker *tracker, const fm_thresholds *thresholds);
void fm_tracker_clear(fm_tracker *tracker);

typedef struct fm_supply {
    fm_reading reading;
    int64_t peak;        /* the allocator's own highest allocated, or FM_UNKNOWN */
    const char *error;   /* why some or all of the reading is unknown, or NULL */
    const char *missing; /* as fm_health_update() takes it */
} fm_supply;

/* Waits until the next supply is due. False once the tracker has halted. */
bool fm_tracker_await_tick(fm_tracker *tracker);
/* False while a source that failed is being left alone. */
bool fm_tracker_wants_supply(fm_tracker *tracker);
/* Without `tick`, the reading is only for the event that the caller adds next. */
void fm_tracker_supply(fm_tracker *tracker, const fm_supply *supply, bool tick);

/* A reading of this moment, with the driver's figures. */
fm_reading fm_tracker_read(fm_tracker *tracker);

/* Adds an event: `note` has its type, context and metadata. */
void fm_tracker_note(fm_tracker *tracker, fm_track_note *note);
/* Adds a phase's boundary, and numbers a scope on entry. False unless the tracker is running. */
bool fm_tracker_boundary(fm_tracker *tracker, fm_track_kind kind, fm_track_note *scope);

/* Takes the oldest undelivered alert, to be freed by the caller, and returns 1. Returns 0 after
 * `timeout_ns` without one, and -1 at once if there is none and the tracker is not running. */
int fm_tracker_await_alert(fm_track_event *out, fm_tracker *tracker, int64_t timeout_ns);

/* Makes the present wait for an alert, or else the next, time out at once. */
void fm_tracker_rouse(fm_tracker *tracker);

typedef struct fm_tracker_state {
    fm_track_totals totals;
    fm_reading last;
    int64_t started_ns, duration_ns; /* Unix time, and a span that ends at the stop */
    int64_t now_ns;                  /* by the events' clock */
    int64_t added[FM_HISTORIES], kept[FM_HISTORIES];
    fm_track_note *health; /* the caller's to free */
} fm_tracker_state;

void fm_tracker_describe(fm_tracker_state *out, fm_tracker *tracker);

/* Lends a history, and holds up sampling until it is released. */
const fm_ring *fm_tracker_hold(fm_tracker *tracker, fm_history history);
void fm_tracker_release(fm_tracker *tracker);

/* For rendering its events. It lasts as long as the tracker. */
const fm_track_voice *fm_tracker_voice(const fm_tracker *tracker);
