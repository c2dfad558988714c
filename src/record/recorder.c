#include "record/recorder.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "ledger/desk.h"
#include "os/presence.h"
#include "record/errands.h"
#include "record/identity.h"
#include "record/incidents.h"
#include "record/levels.h"
#include "record/phasing.h"
#include "record/spikes.h"
#include "record/store.h"
#include "record/tenancy.h"
#include "record/textfile.h"

#define FLUSH_EVERY (200 * FM_MILLISECOND) /* so that a kill loses under 250 ms */
#define TEXTFILE_EVERY FM_SECOND
#define DRIVER_START (3 * FM_SECOND) /* the longest that a last tick waits for a driver */
#define DRIVER_READ (100 * FM_MILLISECOND)
#define DISK_PATIENCE (10 * FM_SECOND)
enum {
    HISTORY_POINTS = 256
};

struct fm_recorder {
    fm_recording recording;
    fm_roster roster;
    fm_books books;
    fm_incidents incidents;
    fm_levels levels;
    fm_phasing phasing;
    fm_textfile *textfile; /* or NULL */
    int64_t next_textfile;
    fm_store *store; /* NULL with an observer */
    const fm_observer *observer;
    fm_ledger_port *port;
    fm_buf blocks;
    int64_t next_tick, flushed, sites_flushed; /* since the origin */
    int64_t ticks;
    bool agent, claim_ledgers, first_probed, store_failed;
    bool named_by_worker;
    bool renamed; /* since the open segment began, whose start is all that a search for a job reads
                   */
};

static int describe_session(fm_session *session, const fm_recorder_options *options)
{
    char directory[PATH_MAX];
    FM_TRY(fm_pool_keep(&session->id, &session->pool, options->id));
    FM_TRY(fm_pool_keep(&session->command, &session->pool, options->command));
    FM_TRY(fm_pool_keep(&session->host, &session->pool, fm_host_name().text));
    FM_TRY(fm_pool_keep(&session->directory, &session->pool, getcwd(directory, sizeof directory)));
    session->pid = options->survey.root_pid;
    session->start_unix_ns = options->start_unix_ns;
    session->interval = options->survey.interval_ns;
    return FM_MIN(fm_identity_learn(session, options->survey.reaper_pid ? 0 : session->pid), 0);
}

static int open_parts(fm_recorder *recorder, const fm_recorder_options *options)
{
    fm_recording *recording = &recorder->recording;
    recording->origin = options->origin;
    recorder->port = options->port;
    recorder->observer = options->observer;
    recorder->agent = options->agent;
    recorder->claim_ledgers = options->claim_ledgers;
    recorder->flushed = -FLUSH_EVERY;
    FM_TRY(fm_session_create(&recording->session, HISTORY_POINTS));
    FM_TRY(describe_session(recording->session, options));
    FM_TRY(fm_session_space(&recording->host, recording->session, FM_SPACE_HOST, "host"));
    FM_TRY(fm_encoder_create(&recording->encoder, recording->session));
    if (options->textfile)
        FM_TRY(fm_textfile_open(&recorder->textfile, options->textfile));
    fm_survey_options survey = options->survey;
    int rc = fm_survey_open(&recording->survey, &survey);
    if (rc == FM_EABSENT && survey.reaper_pid) { /* it has ended already, but left its ledger */
        survey.root_pid = 0;
        rc = fm_survey_open(&recording->survey, &survey);
    }
    if (rc < 0 || recorder->observer)
        return rc;
    return fm_store_open(&recorder->store, options->directory, options->max_bytes,
                         options->presence);
}

int fm_recorder_open(fm_recorder **out, const fm_recorder_options *options)
{
    *out = calloc(1, sizeof **out);
    int rc = *out ? open_parts(*out, options) : fm_fail_memory();
    if (rc < 0) {
        fm_recorder_free(*out);
        *out = NULL;
    }
    return rc;
}

static int adopt(fm_recorder *recorder, fm_ledger *ledger)
{
    recorder->first_probed |= fm_ledger_pid(ledger) == recorder->recording.session->pid;
    if (recorder->agent)
        fm_errands_allow(ledger);
    return fm_tenancy_admit(&recorder->books, &recorder->recording, ledger);
}

static int receive_ledgers(fm_recorder *recorder)
{
    fm_ledger *ledger;
    int rc = 0;
    /* Bounded, so that a storm of short processes cannot put off the tick that frees them. */
    for (int i = 0; i < 1024 && recorder->port; i++) {
        rc = fm_ledger_port_receive(&ledger, recorder->port);
        if (rc <= 0)
            break;
        FM_TRY(adopt(recorder, ledger));
    }
    return FM_MIN(rc, 0);
}

static int look(fm_recorder *recorder, bool last)
{
    fm_recording *recording = &recorder->recording;
    fm_incidents *incidents = &recorder->incidents;
    bool unsettled = !recording->view || !recording->view->gpus_settled;
    bool after_refusal =
        incidents->wants_refresh &&
        (!incidents->refreshed || recording->now - incidents->refreshed > FM_SECOND);
    if (last || after_refusal)
        fm_survey_refresh(recording->survey, last && unsettled ? DRIVER_START : DRIVER_READ);
    recording->began_before = recording->began;
    recording->began = fm_clock_steady();
    FM_TRY(fm_survey_tick(&recording->view, recording->survey));
    recording->now = FM_MAX(fm_clock_steady() - recording->origin, recording->now + 1);
    if (after_refusal) {
        incidents->refreshed = recording->now;
        incidents->wants_refresh = false;
    }
    for (size_t i = 0; i < recording->view->note_count; i++)
        FM_TRY(fm_session_note(recording->session, true, "%s", recording->view->notes[i]));
    return fm_roster_update(&recorder->roster, recording);
}

/* A launcher such as torchrun names the job only to its workers. */
static int learn_identity(fm_recorder *recorder)
{
    const fm_recording *recording = &recorder->recording;
    const fm_survey_view *view = recording->view;
    const fm_session *session = recording->session;
    for (size_t i = 0; i < view->process_count && !recorder->named_by_worker; i++) {
        const fm_survey_process *process = &view->processes[i];
        if (!process->changed || process->forked || !fm_known(process->rank) ||
            process->pid == session->pid)
            continue;
        int changed = fm_identity_learn(recording->session, process->pid);
        FM_TRY(changed);
        recorder->named_by_worker = recorder->renamed = changed;
    }
    return 0;
}

static int tick(fm_recorder *recorder, bool last)
{
    fm_recording *recording = &recorder->recording;
    fm_session *session = recording->session;
    int64_t processes = session->process_count, most = session->most_processes;
    FM_TRY(look(recorder, last));
    FM_TRY(learn_identity(recorder));
    if (recorder->port || recorder->books.tenants.count)
        FM_TRY(fm_tenancy_check(&recorder->books, &recorder->roster, recording));
    if (recorder->claim_ledgers && !recorder->ticks)
        FM_TRY(fm_tenancy_claim(&recorder->books, &recorder->roster, recording));
    FM_TRY(fm_tenancy_update(&recorder->books, &recorder->roster, recording));
    FM_TRY(fm_books_open(&recorder->books, recording));
    FM_TRY(fm_incidents_update(&recorder->incidents, &recorder->books, &recorder->roster, recording,
                               last));
    FM_TRY(fm_spikes_update(&recorder->books, recording));
    FM_TRY(fm_levels_update(&recorder->levels, &recorder->books, &recorder->roster, recording));
    FM_TRY(fm_phasing_update(&recorder->phasing, &recorder->books, recording));
    FM_TRY(fm_errands_collect(&recorder->books, recording));
    if (recorder->agent && recorder->port)
        fm_errands_ask(&recorder->books, &recorder->roster, recording,
                       fm_ledger_port_was_asked(recorder->port) ? FM_ERRAND_FREE_CACHES : 0);
    FM_TRY(fm_books_close(&recorder->books, recording));
    if (!session->command && session->processes.count) { /* attached: the survey knows it */
        session->command = session->processes.items[0].command;
        FM_TRY(fm_encoder_touch(recording->encoder, FM_RECORD_SESSION, 0));
    }
    if (session->process_count != processes || session->most_processes != most)
        FM_TRY(fm_encoder_touch(recording->encoder, FM_RECORD_PROGRESS, 0));
    recorder->ticks++;
    return fm_encoder_tick(recording->encoder, recording->now);
}

static int note_store_failure(fm_recorder *recorder)
{
    if (recorder->store_failed || fm_store_status(recorder->store) == 0)
        return 0;
    recorder->store_failed = true;
    return fm_session_note(recorder->recording.session, true, FM_NOTE_UNSAVED "%s.",
                           fm_error_message());
}

/* The encoder keeps what it has not flushed, so its blocks are made and dropped. */
static int show(fm_recorder *recorder, bool last)
{
    fm_buf_clear(&recorder->blocks);
    int rc = fm_encoder_flush(&recorder->blocks, recorder->recording.encoder, 0);
    int seen = recorder->observer->see(recorder->observer->self, &recorder->recording, last);
    return FM_MIN(rc, seen);
}

static int put_blocks(fm_recorder *recorder, unsigned flags, bool begins)
{
    fm_buf_clear(&recorder->blocks);
    FM_TRY(fm_encoder_flush(&recorder->blocks, recorder->recording.encoder, flags));
    fm_store_put(recorder->store, &recorder->blocks, begins);
    if (!begins || !fm_store_overspends(recorder->store))
        return 0;
    return fm_session_note(recorder->recording.session, true,
                           "--max-size is too small for this job's stacks and peaks, which are "
                           "always kept: the session can exceed it, and has little detail.");
}

static int flush(fm_recorder *recorder, unsigned flags, bool begins)
{
    fm_recording *recording = &recorder->recording;
    FM_TRY(note_store_failure(recorder));
    begins |= recorder->renamed;
    recorder->renamed = false;
    recorder->flushed = recording->now;
    /* A restatement is slow to make and has many blocks, so the news goes ahead of it. */
    if (begins && recorder->blocks.size && fm_store_status(recorder->store) == 0)
        FM_TRY(put_blocks(recorder, flags, false));
    return put_blocks(recorder, flags | (begins ? FM_FLUSH_RESTATE : 0), begins);
}

static int write_sites(fm_recorder *recorder)
{
    const fm_recording *recording = &recorder->recording;
    int64_t every = fm_site_period(recording->now);
    if (recording->now - recorder->sites_flushed < every - recording->session->interval / 2)
        return 0;
    recorder->sites_flushed = recording->now;
    return fm_encoder_sites(recording->encoder);
}

static int publish(fm_recorder *recorder)
{
    fm_session *session = recorder->recording.session;
    recorder->next_textfile = recorder->recording.now + TEXTFILE_EVERY;
    if (!recorder->textfile || fm_textfile_update(recorder->textfile, session) == 0)
        return 0;
    return fm_session_note(session, true, "The metrics were not kept current: %s.",
                           fm_error_message());
}

int64_t fm_recorder_due(const fm_recorder *recorder)
{
    return recorder->recording.origin + recorder->next_tick;
}

static int step(fm_recorder *recorder)
{
    fm_recording *recording = &recorder->recording;
    int64_t interval = recording->session->interval;
    FM_TRY(receive_ledgers(recorder));
    /* Ledgers pin memory until a tick lets them go, so a crowd of new ones brings it forward. */
    bool crowded = recorder->books.tenants.count > recorder->roster.members.count + 256;
    if (fm_clock_steady() < fm_recorder_due(recorder) && !crowded)
        return 0;
    FM_TRY(tick(recorder, false));
    FM_TRY(write_sites(recorder));
    if (recording->now >= recorder->next_textfile)
        FM_TRY(publish(recorder));
    /* Deadlines are absolute, so the rate does not drift, and missed ones are not made up. */
    recorder->next_tick = (recording->now / interval + 1) * interval;
    if (recorder->incidents.wants_refresh && !recorder->incidents.refreshed)
        recorder->next_tick = recording->now;
    if (recorder->observer)
        return show(recorder, false);
    if (recorder->next_tick - recorder->flushed <= FLUSH_EVERY && recorder->ticks > 1)
        return 0;
    return flush(recorder, 0, fm_store_wants_restatement(recorder->store, recording->now));
}

static int note_giving_up(fm_recorder *recorder, int rc)
{
    if (rc < 0)
        fm_session_note(recorder->recording.session, true, FM_NOTE_GAVE_UP "%s.",
                        fm_error_message());
    return rc;
}

int fm_recorder_step(fm_recorder *recorder)
{
    return note_giving_up(recorder, step(recorder));
}

bool fm_recorder_job_lives(const fm_recorder *recorder)
{
    return fm_roster_find(&recorder->roster, recorder->recording.session->pid) != NULL;
}

fm_session *fm_recorder_session(fm_recorder *recorder)
{
    return recorder->recording.session;
}

static int conclude(fm_recorder *recorder, fm_outcome outcome)
{
    fm_session *session = recorder->recording.session;
    recorder->levels.used_floor = outcome.resident_high + 1;
    recorder->levels.ended = true;
    recorder->levels.failed = outcome.exit_code > 0;
    FM_TRY(receive_ledgers(recorder));
    FM_TRY(tick(recorder, true));
    if (!recorder->port || recorder->first_probed)
        return 0;
    char lead[PATH_MAX];
    snprintf(lead, sizeof lead, "No lines for %.*s: ", (int)strcspn(session->command, " "),
             session->command);
    if (fm_session_noted(session, lead)) /* a closer look has given the reason already */
        return 0;
    return fm_session_note(session, true, "%s" FM_NO_PROBE_REASON, lead);
}

int fm_recorder_finish(fm_recorder *recorder, fm_outcome outcome)
{
    fm_recording *recording = &recorder->recording;
    fm_session *session = recording->session;
    if (outcome.status != FM_INCOMPLETE &&
        note_giving_up(recorder, conclude(recorder, outcome)) < 0)
        outcome.status = FM_INCOMPLETE;
    session->status = outcome.status;
    session->exit_code = outcome.exit_code;
    session->signal = outcome.signal;
    if (recorder->observer)
        return show(recorder, true);
    FM_TRY(fm_encoder_touch(recording->encoder, FM_RECORD_PROGRESS, 0));
    FM_TRY(publish(recorder));

    /* The end is said twice, the second time with every line, so no one block is its only copy. */
    int64_t deadline = fm_clock_steady() + DISK_PATIENCE;
    FM_TRY(flush(recorder, FM_FLUSH_SITES, !recorder->blocks.size));
    bool failing = fm_store_drain(recorder->store, deadline) < 0;
    FM_TRY(flush(recorder, FM_FLUSH_RESTATE, failing));
    return fm_store_drain(recorder->store, deadline);
}

void fm_recorder_free(fm_recorder *recorder)
{
    if (!recorder)
        return;
    fm_recording *recording = &recorder->recording;
    fm_store_free(recorder->store, fm_clock_steady() + 2 * FM_SECOND);
    fm_textfile_free(recorder->textfile, fm_clock_steady() + FM_SECOND);
    fm_books_free(&recorder->books);
    fm_roster_free(&recorder->roster);
    fm_phasing_free(&recorder->phasing);
    fm_levels_free(&recorder->levels);
    fm_buf_free(&recorder->blocks);
    if (recording->survey)
        fm_survey_free(recording->survey);
    fm_encoder_free(recording->encoder);
    fm_session_free(recording->session);
    fm_sources_free(&recording->sources);
    FM_RELEASE(&recording->gpu_spaces);
    free(recorder);
}
