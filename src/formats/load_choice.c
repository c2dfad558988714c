/* Which of the sessions that were found make up the newest run of a job. */
#include <string.h>

#include "base/text.h"
#include "formats/capture.h"
#include "formats/load_search.h"

/* Whether two sessions belong in one report. */
static bool same_job(const fm_session *a, const fm_session *b)
{
    if (a->job_id || b->job_id)
        return a->job_id && b->job_id && strcmp(a->job_id, b->job_id) == 0;
    if (!a->origin || !b->origin)
        return false;
    /* Other tools' files name no job, so those that cover the same time are taken for one. */
    if (!fm_known(a->start_unix_ns) || !fm_known(b->start_unix_ns))
        return a->start_unix_ns == b->start_unix_ns && strcmp(a->origin, b->origin) == 0;
    return a->start_unix_ns - b->start_unix_ns <= FM_MAX(b->duration, 0) &&
           b->start_unix_ns - a->start_unix_ns <= FM_MAX(a->duration, 0);
}

static int choose_by_id(search *state, const char *id)
{
    size_t exact = 0, count = 0;
    FM_EACH (each, &state->found)
        exact += strcmp(each->session->id, id) == 0;
    FM_EACH (each, &state->found) {
        const char *own = each->session->id;
        each->wanted = exact ? strcmp(own, id) == 0 : fm_text_starts(own, id);
        count += each->wanted;
    }
    if (!exact && count > 1)
        return fm_fail(FM_EINPUT, "more than one session's id starts with \"%s\"", id);
    return count ? 0 : fm_fail(FM_EINPUT, "no session has the id \"%s\"", id);
}

static int64_t apart(const fm_session *a, const fm_session *b)
{
    return llabs(a->start_unix_ns - b->start_unix_ns);
}

/* Whether no other recording of `of`'s ranks, in its job, began nearer to `to`. */
static bool nearest(const search *state, const fm_session *of, const fm_session *to)
{
    FM_EACH (each, &state->found)
        if (each->session->first_rank == of->first_rank &&
            apart(each->session, to) < apart(of, to) && same_job(each->session, of))
            return false;
    return true;
}

/* The session with its outcome, which costs a read that only a rank's return calls for. */
static const fm_session *outcome(candidate *of)
{
    fm_session *read;
    if (of->capture && !of->ended &&
        fm_capture_read(&read, of->session->path, FM_DEPTH_OUTCOME, LEAST_RESOLUTION) == 0) {
        of->session->exit_code = read->exit_code;
        of->session->signal = read->signal;
        of->session->duration = read->duration;
        of->running = read->status == FM_RUNNING;
        fm_session_free(read);
    }
    of->ended = true;
    return of->session;
}

/* How an attempt that did not succeed went: "failed", for one. */
static const char *fate(candidate *of)
{
    const fm_session *session = outcome(of);
    return fm_known(session->exit_code) || fm_known(session->signal) ? "failed"
           : of->running                                             ? "is still running"
                                                                     : "was cut short";
}

static bool lasted_until(candidate *of, int64_t time)
{
    int64_t start = of->session->start_unix_ns;
    return start >= time ||
           (fm_known(start) && (time - start <= outcome(of)->duration || of->running));
}

/* The recording of the same ranks just before `of`, or just after it; NULL if there is none. */
static candidate *attempt(const search *state, const fm_session *of, bool after)
{
    candidate *best = NULL;
    FM_EACH (each, &state->found) {
        const fm_session *other = each->session;
        if (other->first_rank == of->first_rank && apart(other, of) &&
            (other->start_unix_ns > of->start_unix_ns) == after && same_job(other, of) &&
            (!best || apart(other, of) < apart(best->session, of)))
            best = each;
    }
    return best;
}

/* Whether its launcher gave no world size, as an indexed Job's does not. Such ranks need not run
 * together, and one that fails is retried alone. */
static bool runs_alone(const fm_session *session)
{
    return fm_known(session->first_rank) && !fm_known(session->world_size);
}

/* When rank 0 first came again after `session` began; INT64_MAX if it has not. */
static int64_t return_of_first(const search *state, const fm_session *session)
{
    int64_t time = INT64_MAX;
    FM_EACH (each, &state->found) {
        const fm_session *own = each->session;
        if (own->first_rank == 0 && own->start_unix_ns > session->start_unix_ns &&
            own->start_unix_ns < time && same_job(own, session) && attempt(state, own, false))
            time = own->start_unix_ns;
    }
    return time;
}

/* When a job of such ranks last started over, or 0: only a new run repeats a rank that succeeded,
 * and it repeats rank 0. The latest come first, which spares reading the others. */
static int64_t started_over(const search *state, const fm_session *newest)
{
    int64_t since = 0, latest = 0, now = newest->start_unix_ns;
    for (size_t i = state->found.count; i-- > 0;) {
        const fm_session *own = state->found.items[i].session;
        if (own->start_unix_ns > now || !same_job(own, newest))
            continue;
        candidate *before = attempt(state, own, false);
        if (!before)
            continue;
        int64_t first = return_of_first(state, before->session);
        if (first < latest || first > now || (first == latest && own->start_unix_ns >= since) ||
            outcome(before)->exit_code != 0)
            continue;
        since = FM_MIN(first, own->start_unix_ns);
        latest = first;
    }
    return since;
}

/* A job's id returns when it is requeued, or started again on the same port. Clocks may be skewed,
 * so sessions are of one run if each is the other's nearest, or else if one ran on while the other
 * was retried. `since` is when the run began, for ranks that run alone. */
static bool same_run(const search *state, candidate *each, const fm_session *newest, int64_t since)
{
    const fm_session *own = each->session;
    if (!same_job(own, newest))
        return false;
    if (!fm_known(own->first_rank) || !fm_known(newest->first_rank))
        return true;
    if (runs_alone(own) && runs_alone(newest)) {
        const candidate *next = attempt(state, own, true);
        return (!next || (next->argument != each->argument &&
                          next->session->start_unix_ns > newest->start_unix_ns)) &&
               lasted_until(each, since);
    }
    return nearest(state, own, newest) &&
           (nearest(state, newest, own) ||
            (own->start_unix_ns < newest->start_unix_ns && own->world_size == newest->world_size &&
             lasted_until(each, newest->start_unix_ns)));
}

/* Each path contributes its newest job, with that job's sessions under the other paths. */
static void choose_newest(search *state, size_t argument)
{
    const candidate *last = NULL;
    FM_EACH (each, &state->found)
        if (each->argument == argument &&
            (!last || each->session->start_unix_ns >= last->session->start_unix_ns))
            last = each;
    if (!last)
        return;
    const fm_session *newest = last->session;
    int64_t since = runs_alone(newest) ? started_over(state, newest) : newest->start_unix_ns;
    int64_t began = since;
    FM_EACH (each, &state->found) {
        if (each->file != last->file && !same_run(state, each, newest, since))
            continue;
        each->wanted = true;
        int64_t start = each->session->start_unix_ns;
        if (start < began && !runs_alone(newest) && !nearest(state, newest, each->session))
            began = start;
    }
    if (!runs_alone(newest) && began == since)
        return;
    FM_EACH (each, &state->found)
        each->retried |= !each->wanted && each->capture && same_job(each->session, newest) &&
                         attempt(state, each->session, true) && lasted_until(each, began) &&
                         outcome(each)->exit_code != 0;
}

/* Whether it is of a job that is shown, and has ranks that the wanted sessions lack. */
static bool is_missed(const search *state, const fm_session *session)
{
    bool missed = false;
    FM_EACH (each, &state->found) {
        const fm_session *shown = each->session;
        if (!each->wanted || !same_job(shown, session))
            continue;
        if (shown->first_rank == session->first_rank)
            return false;
        missed |= !fm_known(shown->world_size) || session->first_rank < shown->world_size;
    }
    return missed && fm_known(session->first_rank);
}

/* A rank that failed and was not retried, though rank 0 was, may be one that a rerun lacks. */
static int warn_of_stale(const search *state)
{
    FM_EACH (each, &state->found) {
        const fm_session *own = each->session;
        if (!each->wanted || !each->capture || !runs_alone(own))
            continue;
        int64_t first = return_of_first(state, own);
        if (first == INT64_MAX || lasted_until(each, first) || outcome(each)->exit_code == 0)
            continue;
        char text[128];
        snprintf(text, sizeof text,
                 "Rank %d %s before rank 0 came again, and may be of an earlier run.",
                 own->first_rank, fate(each));
        return fm_job_warn(state->out, text);
    }
    return 0;
}

/* Names the latest of the attempts that failed, and of the ranks that only an earlier run has. */
static int warn_of_left_out(const search *state)
{
    candidate *retried = NULL;
    const fm_session *missed = NULL;
    FM_EACH (each, &state->found) {
        const fm_session *own = each->session;
        if (each->wanted)
            continue;
        if (each->retried && (!retried || own->start_unix_ns > retried->session->start_unix_ns))
            retried = each;
        if ((!missed || own->start_unix_ns > missed->start_unix_ns) && is_missed(state, own))
            missed = own;
    }
    char text[256];
    if (retried) {
        const fm_session *failed = retried->session;
        snprintf(text, sizeof text,
                 "Rank %d was retried. An earlier attempt %s%s, and is left out: see --session %s.",
                 failed->first_rank, fm_known(failed->signal) ? "was killed by " : fate(retried),
                 fm_known(failed->signal) ? fm_signal_label(failed->signal).text : "", failed->id);
        FM_TRY(fm_job_warn(state->out, text));
    }
    state->out->left_out = missed;
    if (!missed || state->options->session)
        return 0;
    snprintf(
        text, sizeof text,
        "Rank %d's recording seems to be of an earlier run, and is left out: see --session %s.",
        missed->first_rank, missed->id);
    return fm_job_warn(state->out, text);
}

int fm_load_choose(search *state)
{
    const fm_load_options *options = state->options;
    if (options->session)
        FM_TRY(choose_by_id(state, options->session));
    for (size_t i = 0; i < state->argument && !options->session && !options->list; i++)
        choose_newest(state, i);
    if (!options->session)
        FM_TRY(warn_of_stale(state));
    FM_EACH (each, &state->found)
        each->wanted |= options->list;
    return warn_of_left_out(state);
}
