#include "track/tracker.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/pool.h"
#include "os/bare.h"
#include "os/thread.h"

/* Beside a meter, supplies only add detail, and each takes the interpreter from the job. */
#define DETAIL_PERIOD_MIN (50 * FM_MILLISECOND)
/* The longest that a spike waits for a meter's full reading while the level holds still. */
#define GLANCE_SPAN (50 * FM_MILLISECOND)
/* How late a tick can come on a busy machine, or behind a slow driver. */
#define LATE_TICK (300 * FM_MILLISECOND)
/* About how long the kernel lets a busy thread run before one that has woken. */
#define SLICE (5 * FM_MILLISECOND)
#define CORE_FIELDS "allocator_allocated_bytes allocator_reserved_bytes device_used_bytes"

struct fm_tracker {
    pid_t owner;
    fm_pool strings;
    int64_t interval_ns;

    fm_latch halted; /* whoever waits for a tick waits on it */
    atomic_bool has_thread;
    pthread_t thread;
    int64_t supply_due;

    fm_lock charge_lock; /* may be held for as long as a driver is waited for */
    fm_charge_source charge;

    fm_monitor state; /* guards the rest, briefly; woken by an alert */
    fm_meter meter;
    int64_t glances_left;
    fm_charge_figures figures;
    bool driver_answered; /* at some time */
    fm_reading supplied;
    int64_t supplied_peak, supplied_high;
    bool running, roused;
    int64_t started_ns, started_at, stopped_at;
    fm_journal journal;
};

static int keep_strings(fm_telemetry_event *event, fm_pool *pool)
{
    const char **all[] = {&event->session_id, &event->collector, &event->host, &event->job_id,
                          &event->metadata};
    for (size_t i = 0; i < FM_COUNT(all); i++)
        FM_TRY(fm_pool_keep(all[i], pool, *all[i]));
    return 0;
}

int fm_tracker_open(fm_tracker **out, const fm_tracker_options *options)
{
    fm_tracker *tracker = *out = malloc(sizeof *tracker);
    if (!tracker) {
        if (options->meter.close)
            options->meter.close(options->meter.self);
        return fm_fail_memory();
    }
    *tracker = (fm_tracker){
        .owner = getpid(),
        .interval_ns = options->interval_ns,
        .charge = {.place = options->place, .interval_ns = options->interval_ns},
        .meter = options->meter,
        .figures = FM_NO_CHARGE,
        .supplied = FM_NO_READING,
        .supplied_peak = FM_UNKNOWN,
        .supplied_high = FM_UNKNOWN,
        .started_ns = FM_UNKNOWN,
    };
    fm_bare_prepare();
    int rc = options->interval_ns > 0 && options->history
                 ? fm_journal_init(&tracker->journal, &options->voice, options->history)
                 : fm_fail(FM_EINVALID, "a tracker's interval and history must be positive");
    tracker->journal.sink = options->sink;
    if (rc == 0)
        rc = keep_strings(&tracker->journal.voice.blank, &tracker->strings);
    if (rc < 0) {
        fm_tracker_free(tracker);
        *out = NULL;
    }
    return rc;
}

void fm_tracker_free(fm_tracker *tracker)
{
    /* In a forked child its threads are gone, and may have left anything half done. */
    if (!tracker || tracker->owner != getpid())
        return;
    fm_tracker_halt(tracker);
    fm_charge_free(&tracker->charge);
    if (tracker->meter.close)
        tracker->meter.close(tracker->meter.self);
    fm_journal_free(&tracker->journal);
    fm_pool_free(&tracker->strings);
    free(tracker);
}

static void lock(fm_tracker *tracker)
{
    fm_monitor_lock(&tracker->state);
}

FM_HOT static void unlock_until(fm_tracker *tracker, int64_t next_call)
{
    fm_journal_send(&tracker->journal, next_call);
    if (tracker->journal.undelivered.count)
        fm_monitor_wake(&tracker->state);
    fm_monitor_unlock(&tracker->state);
}

static void unlock(fm_tracker *tracker)
{
    unlock_until(tracker, FM_NEVER);
}

/* Call it locked. */
FM_HOT static int read_meter(fm_reading *now, fm_reading *high, fm_tracker *tracker, bool tick)
{
    const fm_meter *meter = &tracker->meter;
    if (tick && tracker->glances_left-- > 0 && meter->glance(now, meter->self))
        return 0;
    if (tick)
        tracker->glances_left = meter->glance ? GLANCE_SPAN / tracker->interval_ns - 1 : 0;
    return meter->read(now, high, meter->self, tick);
}

/* Reads the meter. False if that failed, or is not to be tried yet. Call it locked. */
FM_HOT static bool measure(fm_reading *now, fm_reading *high, fm_tracker *tracker, bool tick)
{
    fm_journal *journal = &tracker->journal;
    const fm_reading *supplied = &tracker->supplied;
    if (journal->health.retry_at && fm_clock_steady() < journal->health.retry_at)
        return false;
    if (read_meter(now, high, tracker, tick) < 0) {
        fm_journal_health(journal, FM_UNHEALTHY, fm_error_message(), CORE_FIELDS);
        return false;
    }
    now->total = supplied->total;
    /* The detail is from another moment, and holds only if the allocator is as it was then. */
    if (now->allocated == supplied->allocated && now->reserved == supplied->reserved) {
        now->active = supplied->active;
        now->inactive = supplied->inactive;
    }
    return true;
}

/* Brings the journal's reading up to date. Call it locked. */
FM_HOT static void observe(fm_tracker *tracker, bool tick)
{
    fm_journal *journal = &tracker->journal;
    fm_reading now = FM_NO_READING, high = FM_NO_READING;
    if (!tracker->meter.read) {
        now = tracker->supplied;
        high.allocated = tracker->supplied_high;
        tracker->supplied_high = FM_UNKNOWN;
        if (journal->voice.blank.device_id < 0) /* a resident set is all three */
            high.reserved = high.used = high.allocated;
    } else if (!measure(&now, &high, tracker, tick)) {
        return;
    }
    if (!fm_known(fm_reading_load(&now)))
        return;
    high.total = now.total;
    if (tracker->charge.place.space == FM_TRACK_HOST)
        high.used = high.allocated;
    fm_charge_apply(&now, &tracker->figures);
    fm_charge_apply(&high, &tracker->figures);
    journal->whole_device = tracker->figures.whole_device;
    fm_journal_observe(journal, &now, &high);
    if (tracker->meter.read && journal->health.status == FM_UNHEALTHY)
        fm_journal_health(journal, FM_HEALTHY, NULL, NULL);
}

/* Asks the kernel or the driver, which may take a while, and then locks and observes. */
FM_HOT static void lock_and_observe(fm_tracker *tracker, bool afresh)
{
    int64_t pool = FM_UNKNOWN;
    if (tracker->charge.place.space == FM_TRACK_GPU) {
        lock(tracker);
        fm_reading now = tracker->supplied;
        if (tracker->meter.peek)
            tracker->meter.peek(&now, tracker->meter.self);
        pool = FM_MAX(now.reserved, now.allocated);
        fm_monitor_unlock(&tracker->state);
    }
    fm_lock_take(&tracker->charge_lock);
    fm_charge_figures figures = fm_charge_read(&tracker->charge, pool, afresh);
    lock(tracker);
    fm_lock_release(&tracker->charge_lock);
    tracker->figures = figures;
    if (afresh)
        tracker->glances_left = 0;
    tracker->driver_answered |= fm_known(figures.used);
    observe(tracker, true);
}

FM_HOT static void tick(fm_tracker *tracker, int64_t next_call)
{
    lock_and_observe(tracker, false);
    if (tracker->running)
        fm_journal_tick(&tracker->journal);
    unlock_until(tracker, next_call);
}

/* Waits for the next step of the grid that `*due` is on. Steps that were missed are skipped. */
FM_HOT static bool await_step(fm_tracker *tracker, int64_t *due, int64_t period, int64_t not_before)
{
    int64_t earliest = fm_bare_steady() - period;
    earliest = FM_MAX(earliest, not_before);
    *due += period;
    if (*due < earliest)
        *due += (earliest - *due + period - 1) / period * period;
    return !fm_latch_wait(&tracker->halted, *due);
}

FM_HOT static void *sample(void *argument)
{
    fm_tracker *tracker = argument;
    int64_t interval = tracker->interval_ns;
    if (interval <= SLICE)
        fm_thread_be_prompt();
    for (int64_t due = tracker->started_at; await_step(tracker, &due, interval, 0);)
        tick(tracker, due + interval + LATE_TICK);
    return NULL;
}

int fm_tracker_start(fm_tracker *tracker)
{
    lock_and_observe(tracker, true);
    tracker->running = true;
    tracker->supply_due = tracker->started_at = fm_clock_steady();
    fm_journal_mark(&tracker->journal, FM_TRACK_START, NULL);
    tracker->started_ns = tracker->journal.time_ns;
    if (tracker->journal.voice.dialect == FM_DIALECT_PLAIN)
        fm_journal_tick(&tracker->journal);
    unlock(tracker);
    if (!tracker->meter.read)
        return 0;
    FM_TRY(fm_thread_start(&tracker->thread, "fm-tracker", sample, tracker));
    tracker->has_thread = true;
    return 0;
}

void fm_tracker_halt(fm_tracker *tracker)
{
    fm_latch_raise(&tracker->halted);
    if (atomic_exchange(&tracker->has_thread, false))
        pthread_join(tracker->thread, NULL);
}

static void release_driver(fm_tracker *tracker)
{
    fm_lock_take(&tracker->charge_lock);
    fm_charge_free(&tracker->charge);
    fm_lock_release(&tracker->charge_lock);
}

void fm_tracker_stop(fm_tracker *tracker)
{
    fm_tracker_halt(tracker);
    lock_and_observe(tracker, true);
    if (tracker->running) {
        fm_journal_mark(&tracker->journal, FM_TRACK_STOP, NULL);
        tracker->stopped_at = fm_clock_steady();
    }
    tracker->running = false;
    fm_journal_send(&tracker->journal, FM_NEVER);
    tracker->journal.sink = NULL;
    fm_monitor_wake(&tracker->state);
    unlock(tracker);
    release_driver(tracker);
}

void fm_tracker_set_thresholds(fm_tracker *tracker, const fm_thresholds *thresholds)
{
    lock(tracker);
    fm_alerts_rearm(&tracker->journal.alerts, &tracker->journal.thresholds, thresholds);
    tracker->journal.thresholds = *thresholds;
    unlock(tracker);
}

void fm_tracker_clear(fm_tracker *tracker)
{
    lock(tracker);
    fm_journal_clear(&tracker->journal);
    unlock(tracker);
}

static int64_t retry_at(fm_tracker *tracker)
{
    lock(tracker);
    int64_t at = tracker->meter.read ? 0 : tracker->journal.health.retry_at;
    fm_monitor_unlock(&tracker->state);
    return at;
}

bool fm_tracker_await_tick(fm_tracker *tracker)
{
    int64_t period = FM_MAX(tracker->interval_ns, tracker->meter.read ? DETAIL_PERIOD_MIN : 1);
    return await_step(tracker, &tracker->supply_due, period, retry_at(tracker));
}

bool fm_tracker_wants_supply(fm_tracker *tracker)
{
    return fm_clock_steady() >= retry_at(tracker);
}

/* Call it locked. */
static void take_supply(fm_tracker *tracker, const fm_supply *supply)
{
    fm_journal *journal = &tracker->journal;
    bool failed = !fm_known(fm_reading_load(&supply->reading));
    tracker->supplied = supply->reading;
    journal->inactive = supply->reading.inactive;
    journal->inactive_of = supply->reading.reserved;
    /* A mark that has moved, even by a reset, was reached since the previous supply. */
    if (fm_known(tracker->supplied_peak) && supply->peak != tracker->supplied_peak)
        tracker->supplied_high = FM_MAX(tracker->supplied_high, supply->peak);
    if (!failed)
        tracker->supplied_peak = supply->peak;

    fm_health_status status = failed || supply->error ? FM_DEGRADED : FM_HEALTHY;
    const char *missing = supply->missing, *error = supply->error;
    if (!tracker->meter.read && failed) {
        status = FM_UNHEALTHY;
        missing = CORE_FIELDS;
    } else if (failed) {
        missing = "allocator_active_bytes allocator_inactive_bytes";
    } else if (!error && tracker->driver_answered && !fm_known(tracker->figures.used) &&
               !fm_known(tracker->figures.free)) {
        status = FM_DEGRADED;
        error = "the GPU driver stopped answering";
        missing = "device_used_bytes device_free_bytes";
    }
    if (tracker->meter.read && journal->health.status == FM_UNHEALTHY)
        return;
    /* The event for a change of health carries this reading. */
    if (status != journal->health.status)
        observe(tracker, false);
    fm_journal_health(journal, status, error, missing);
}

void fm_tracker_supply(fm_tracker *tracker, const fm_supply *supply, bool is_tick)
{
    lock(tracker);
    /* A source that answers after the stop is too late. */
    bool wanted = tracker->running || !is_tick;
    if (wanted)
        take_supply(tracker, supply);
    unlock(tracker);
    if (wanted && is_tick && !tracker->meter.read)
        tick(tracker, FM_NEVER);
}

fm_reading fm_tracker_read(fm_tracker *tracker)
{
    lock_and_observe(tracker, true);
    fm_reading reading = tracker->journal.last;
    unlock(tracker);
    return reading;
}

void fm_tracker_note(fm_tracker *tracker, fm_track_note *note)
{
    lock_and_observe(tracker, true);
    fm_journal_mark(&tracker->journal, FM_TRACK_NOTED, note);
    bool running = tracker->running;
    unlock(tracker);
    if (!running)
        release_driver(tracker);
}

FM_HOT bool fm_tracker_boundary(fm_tracker *tracker, fm_track_kind kind, fm_track_note *scope)
{
    lock(tracker);
    bool running = tracker->running;
    if (running) {
        observe(tracker, false);
        fm_journal_mark(&tracker->journal, kind, scope);
    }
    unlock(tracker);
    return running;
}

int fm_tracker_await_alert(fm_track_event *out, fm_tracker *tracker, int64_t timeout_ns)
{
    fm_ring *undelivered = &tracker->journal.undelivered;
    int64_t deadline = fm_clock_steady() + timeout_ns;
    lock(tracker);
    while (!undelivered->count && tracker->running && !tracker->roused &&
           fm_monitor_wait(&tracker->state, deadline)) {
    }
    tracker->roused = false;
    int result = undelivered->count ? 1 : tracker->running ? 0 : -1;
    if (result > 0)
        *out = fm_ring_take(undelivered);
    fm_monitor_unlock(&tracker->state);
    return result;
}

void fm_tracker_rouse(fm_tracker *tracker)
{
    lock(tracker);
    tracker->roused = true;
    fm_monitor_wake(&tracker->state);
    fm_monitor_unlock(&tracker->state);
}

void fm_tracker_describe(fm_tracker_state *out, fm_tracker *tracker)
{
    lock(tracker);
    const fm_journal *journal = &tracker->journal;
    int64_t until = tracker->running ? fm_clock_steady() : tracker->stopped_at;
    *out = (fm_tracker_state){
        .totals = journal->totals,
        .last = journal->last,
        .started_ns = tracker->started_ns,
        .duration_ns = until - tracker->started_at,
        .now_ns = fm_journal_now(journal),
        .health = fm_track_note_keep(journal->health.note),
    };
    for (size_t i = 0; i < FM_HISTORIES; i++) {
        out->added[i] = journal->histories[i].added;
        out->kept[i] = (int64_t)journal->histories[i].count;
    }
    fm_monitor_unlock(&tracker->state);
}

const fm_ring *fm_tracker_hold(fm_tracker *tracker, fm_history history)
{
    lock(tracker);
    return &tracker->journal.histories[history];
}

void fm_tracker_release(fm_tracker *tracker)
{
    fm_monitor_unlock(&tracker->state);
}

const fm_track_voice *fm_tracker_voice(const fm_tracker *tracker)
{
    return &tracker->journal.voice;
}
