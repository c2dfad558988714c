/* Turns one session's readings into events, statistics and alerts. It has no thread or lock. */
#pragma once

#include "record/sink.h"
#include "track/alerts.h"
#include "track/health.h"
#include "track/wording.h"

typedef enum fm_history {
    FM_HISTORY_EVENTS,
    FM_HISTORY_SAMPLES, /* these two are filled only in the plain dialect */
    FM_HISTORY_ALERTS,
    FM_HISTORIES,
} fm_history;

/* Sizes and times may be FM_UNKNOWN. Times are Unix nanoseconds. */
typedef struct fm_track_totals {
    int64_t peak, peak_used;
    int64_t allocations, deallocations, allocation_bytes, deallocation_bytes; /* between ticks */
    int64_t alerts, transitions;
    int64_t samples, sample_low;
    double sample_sum;
    int64_t sampled_ns, over_limit_ns;
} fm_track_totals;

typedef struct fm_journal {
    fm_track_voice voice;
    fm_sink *sink; /* or NULL */
    fm_thresholds thresholds;
    fm_ring histories[FM_HISTORIES];
    fm_ring undelivered; /* alerts */
    fm_health health;
    fm_track_totals totals;
    fm_reading last;
    bool whole_device;
    int64_t inactive, inactive_of; /* for fm_alert_input */

    fm_alerts alerts;
    fm_wording wording;
    int64_t booted_ns; /* Unix time, by the wall clock as it stood at the start */
    int64_t time_ns, sequence;
    int64_t ticked;    /* allocated at the last tick, or at the start */
    int64_t high;      /* the most since then */
    int64_t announced; /* the last peak that had an event */
    int64_t judged;    /* the peak at the last tick */

    fm_sink_slack slack; /* as of the last sending */
    size_t unsent_count;
    fm_track_event unsent[64];
} fm_journal;

/* Each history keeps `limit` items. The voice's strings stay the caller's. */
int fm_journal_init(fm_journal *out, const fm_track_voice *voice, size_t limit);
void fm_journal_free(fm_journal *journal);

/* Unix time, which goes on through a suspension but does not step with the wall clock. */
int64_t fm_journal_now(const fm_journal *journal);

/* Takes in a reading for the events that follow. `high` is the reading at the highest moment
 * since the previous one. */
void fm_journal_observe(fm_journal *journal, const fm_reading *now, const fm_reading *high);

/* As fm_health_update(), with the event if there is one. */
void fm_journal_health(fm_journal *journal, fm_health_status status, const char *error,
                       const char *missing);

/* These add events that carry the last reading. `note` may be NULL, and stays the caller's. */
void fm_journal_tick(fm_journal *journal);
void fm_journal_mark(fm_journal *journal, fm_track_kind kind, fm_track_note *note);

/* Gives the sink the new events, unless it would not write them before `next_call` anyway (steady
 * clock, or FM_NEVER). A thread that has just woken finds cold caches, which a batch pays for once.
 */
void fm_journal_send(fm_journal *journal, int64_t next_call);

/* Forgets the histories and the totals. */
void fm_journal_clear(fm_journal *journal);
