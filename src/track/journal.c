#include "track/journal.h"

#include <math.h>

#include "base/clock.h"
#include "os/bare.h"
#include "os/thread.h"

/* Past this many, a stuck callback loses the oldest alerts. The history still has them. */
#define UNDELIVERED_MAX 1024

static const fm_track_totals no_totals = {
    .peak = FM_UNKNOWN,
    .peak_used = FM_UNKNOWN,
    .sample_low = FM_UNKNOWN,
    .sampled_ns = FM_UNKNOWN,
    .over_limit_ns = FM_UNKNOWN,
};

int fm_journal_init(fm_journal *out, const fm_track_voice *voice, size_t limit)
{
    *out = (fm_journal){
        .voice = *voice,
        .thresholds = {INFINITY, INFINITY, INFINITY, INFINITY, INFINITY},
        .undelivered.limit = UNDELIVERED_MAX,
        .last = FM_NO_READING,
        .inactive = FM_UNKNOWN,
        .ticked = FM_UNKNOWN,
        .booted_ns = fm_clock_wall() - fm_clock_read(CLOCK_BOOTTIME),
    };
    for (size_t i = 0; i < FM_HISTORIES; i++)
        out->histories[i].limit = limit;
    fm_journal_clear(out);
    return fm_health_init(&out->health);
}

void fm_journal_clear(fm_journal *journal)
{
    for (size_t i = 0; i < FM_HISTORIES; i++)
        fm_ring_free(&journal->histories[i]);
    journal->totals = no_totals;
    journal->alerts = (fm_alerts){0};
    journal->high = journal->announced = journal->judged = FM_UNKNOWN;
}

void fm_journal_free(fm_journal *journal)
{
    fm_journal_send(journal, FM_NEVER);
    fm_journal_clear(journal);
    fm_ring_free(&journal->undelivered);
    fm_health_free(&journal->health);
    fm_wording_free(&journal->wording);
}

static bool is_plain(const fm_journal *journal)
{
    return journal->voice.dialect == FM_DIALECT_PLAIN;
}

FM_HOT int64_t fm_journal_now(const fm_journal *journal)
{
    return journal->booted_ns + fm_bare_clock(CLOCK_BOOTTIME);
}

FM_HOT static fm_track_event event_now(fm_journal *journal, fm_track_kind kind)
{
    /* Readers order events by time, so no two have the same. */
    int64_t now = fm_journal_now(journal);
    journal->time_ns = FM_MAX(journal->time_ns + 1, now);
    bool quiet = journal->voice.dialect == FM_DIALECT_HOST && journal->health.status == FM_HEALTHY;
    return (fm_track_event){.kind = kind,
                            .whole_device = journal->whole_device,
                            .time_ns = journal->time_ns,
                            .reading = journal->last,
                            .health = quiet ? NULL : journal->health.note};
}

FM_HOT static void add(fm_journal *journal, const fm_track_event *event)
{
    fm_track_totals *totals = &journal->totals;
    totals->peak = FM_MAX(totals->peak, event->reading.allocated);
    totals->peak_used = FM_MAX(totals->peak_used, event->reading.used);
    bool aside = event->kind == FM_TRACK_OVER_LIMIT;
    if (is_plain(journal) ? aside : fm_track_event_is_alert(event)) {
        totals->alerts++;
        fm_ring_add(&journal->undelivered, event);
    }
    fm_ring_add(&journal->histories[aside ? FM_HISTORY_ALERTS : FM_HISTORY_EVENTS], event);
    if (!journal->sink || aside)
        return;
    if (journal->unsent_count == FM_COUNT(journal->unsent))
        fm_journal_send(journal, FM_NEVER);
    journal->unsent[journal->unsent_count++] = fm_track_event_keep(event);
}

FM_HOT void fm_journal_send(fm_journal *journal, int64_t next_call)
{
    size_t count = journal->unsent_count;
    if (!count || ((int64_t)count < journal->slack.events && next_call < journal->slack.until))
        return;
    for (fm_track_event *event = journal->unsent; event < journal->unsent + count; event++) {
        fm_telemetry_event record;
        /* The sink counts what it cannot write. */
        if (fm_wording_render(&record, &journal->wording, &journal->voice, event) == 0)
            fm_sink_append(journal->sink, &record);
        fm_track_event_free(event);
    }
    journal->unsent_count = 0;
    journal->slack = fm_sink_slack_now(journal->sink);
}

FM_HOT void fm_journal_observe(fm_journal *journal, const fm_reading *now, const fm_reading *high)
{
    journal->last = *now;
    journal->high = FM_MAX(journal->high, FM_MAX(now->allocated, high->allocated));
    if (!fm_known(journal->ticked))
        journal->ticked = now->allocated;
    if (high->allocated > FM_MAX(now->allocated, journal->totals.peak)) {
        fm_track_event event = event_now(journal, FM_TRACK_PASSED_PEAK);
        event.reading = *high;
        journal->announced = high->allocated;
        add(journal, &event);
    }
}

void fm_journal_health(fm_journal *journal, fm_health_status status, const char *error,
                       const char *missing)
{
    if (status == FM_UNHEALTHY)
        journal->last = FM_NO_READING;
    fm_track_note *news = fm_health_update(&journal->health, status, error, missing);
    if (news) {
        journal->totals.transitions++;
        fm_journal_mark(journal, FM_TRACK_NOTED, news);
        fm_track_note_free(news);
    }
}

FM_HOT void fm_journal_mark(fm_journal *journal, fm_track_kind kind, fm_track_note *note)
{
    fm_track_event event = event_now(journal, kind);
    event.note = note;
    if (kind == FM_TRACK_PHASE_ENTER || kind == FM_TRACK_PHASE_EXIT)
        event.figure = (double)++journal->sequence;
    if (kind == FM_TRACK_PHASE_ENTER)
        note->sequence = journal->sequence;
    add(journal, &event);
}

static void add_change(fm_journal *journal, fm_track_kind kind, int64_t change)
{
    fm_track_event event = event_now(journal, kind);
    event.change = change;
    add(journal, &event);
}

FM_HOT static void add_changes(fm_journal *journal, int64_t change)
{
    fm_track_totals *totals = &journal->totals;
    if (journal->last.allocated > journal->announced) {
        journal->announced = journal->last.allocated;
        add_change(journal, FM_TRACK_PEAK, change);
    }
    if (change > 0) {
        totals->allocations++;
        totals->allocation_bytes = fm_add_known(totals->allocation_bytes, change);
        add_change(journal, FM_TRACK_ALLOCATION, change);
    } else if (change < 0) {
        totals->deallocations++;
        totals->deallocation_bytes = fm_add_known(totals->deallocation_bytes, -change);
        add_change(journal, FM_TRACK_DEALLOCATION, change);
    }
}

FM_HOT static void add_alerts(fm_journal *journal, int64_t change)
{
    fm_alert_input input = {
        .now = journal->last,
        .high = journal->high,
        .change = change,
        .new_peak = journal->last.allocated > journal->judged,
        .inactive = journal->inactive,
        .inactive_of = journal->inactive_of,
    };
    fm_alert alerts[FM_ALERTS_MAX];
    size_t count = fm_alerts_judge(alerts, &journal->alerts, &journal->thresholds, &input);
    for (size_t i = 0; i < count; i++) {
        fm_track_event event = event_now(journal, alerts[i].kind);
        event.change = change;
        event.figure = alerts[i].figure;
        if (event.kind == FM_TRACK_OVER_LIMIT)
            event.reading.allocated = journal->high;
        add(journal, &event);
    }
    if ((double)journal->high > journal->thresholds.limit_bytes)
        journal->totals.over_limit_ns = fm_journal_now(journal);
}

FM_HOT void fm_journal_tick(fm_journal *journal)
{
    if (journal->health.status == FM_UNHEALTHY)
        return;
    fm_track_totals *totals = &journal->totals;
    int64_t allocated = journal->last.allocated;
    int64_t change = fm_known(allocated) ? allocated - journal->ticked : 0;
    if (!is_plain(journal))
        add_changes(journal, change);
    add_alerts(journal, change);
    fm_track_event sample = event_now(journal, FM_TRACK_SAMPLE);
    add(journal, &sample);
    totals->sampled_ns = sample.time_ns;
    if (!fm_known(allocated))
        return;
    if (is_plain(journal))
        fm_ring_add(&journal->histories[FM_HISTORY_SAMPLES], &sample);
    totals->sample_low = totals->samples++ ? FM_MIN(totals->sample_low, allocated) : allocated;
    totals->sample_sum += (double)allocated;
    journal->judged = FM_MAX(journal->judged, allocated);
    journal->ticked = allocated;
    journal->high = FM_UNKNOWN;
}
