#include "analyze/work.h"

#include <signal.h>
#include <string.h>

#include "analyze/context.h"

/* A card that runs no job holds at most a desktop, and any job adds a context to that. */
#define MOST_IDLE FM_GIB
#define LEAST_CONTEXT (128 * FM_MIB)
/* A shorter job may have done little but load its model. */
#define LONGEST_LOAD (600 * FM_SECOND)

/* When the largest pile of imports had all but reached the size that it has in a stretch. */
static int64_t imports_end(const fm_session *session, int64_t from, int64_t to)
{
    const fm_site *largest = NULL;
    FM_EACH (site, &session->sites)
        if ((site->flags & FM_SITE_IMPORT) && !(site->flags & FM_SITE_MAPPED) &&
            (!largest || site->high > largest->high))
            largest = site;
    if (!largest)
        return from;
    fm_point whole;
    fm_series_resample(&whole, 1, &largest->series, from, FM_MAX(from, to));
    FM_EACH (point, &largest->series.points)
        if (point->time >= from && point->high >= whole.high - whole.high / 10)
            return FM_MIN(point->time, to);
    return from;
}

int64_t fm_program_end(const fm_session *session, const fm_process *process)
{
    int64_t end = fm_known(process->done) ? process->done : process->end;
    return fm_known(end) ? end : session->duration;
}

static int64_t largest_share(const fm_session *session, uint32_t space)
{
    int64_t most = 0;
    FM_EACH (share, &session->shares)
        if (share->space == space)
            most = FM_MAX(most, share->levels[FM_ALLOCATED].peak);
    return most;
}

/* A share's process, if it is of `space` and once held `least`. */
static const fm_process *owner(const fm_session *session, const fm_share *share, uint32_t space,
                               int64_t least)
{
    bool fits = share->space == space && share->process != FM_NONE &&
                share->levels[FM_ALLOCATED].peak >= least;
    return fits ? &session->processes.items[share->process] : NULL;
}

/* Shells and launchers outlast the work, so it ends with the last of the large processes. */
static const fm_process *last_worker(const fm_session *session, uint32_t space)
{
    int64_t least = largest_share(session, space) / 16;
    const fm_process *found = NULL;
    FM_EACH (share, &session->shares) {
        const fm_process *process = owner(session, share, space, least);
        if (process &&
            (!found || fm_program_end(session, process) > fm_program_end(session, found)))
            found = process;
    }
    return found;
}

fm_work fm_work_of(const fm_session *session, uint32_t space)
{
    fm_work work = {.to = FM_MAX(session->duration, 0),
                    .idle = FM_UNKNOWN,
                    .ran_out = fm_space_ran_out(session, space)};
    const fm_process *process = last_worker(session, space);
    if (process && fm_known(process->done)) {
        work.to = FM_MIN(work.to, process->done);
        work.idle = process->slept;
        work.exact = true;
    } else if (process && session->signal == SIGKILL) {
        work.to = FM_MIN(work.to, fm_program_end(session, process));
    }
    const fm_event *refusal = fm_event_latest(session, FM_EVENT_REFUSAL, space);
    if (refusal && fm_known(refusal->time) &&
        (fm_session_failed(session) || (refusal->flags & FM_EVENT_FATAL)) &&
        !fm_refusal_was_caught(session, refusal)) {
        work.to = FM_MIN(work.to, refusal->time);
        work.exact = true;
    }
    work.from = FM_MIN(imports_end(session, 0, session->duration), work.to);
    return work;
}

/* How long a process ran if it is a stage, else 0. A pool's workers are none: replacing them is how
 * a pool gives memory back. */
static int64_t stage_length(const fm_session *session, const fm_process *process, int64_t whole)
{
    if (!process || process->forked || !fm_known(process->start) || !process->command ||
        strstr(process->command, "multiprocessing") || strstr(process->command, "loky"))
        return 0;
    int64_t length = fm_program_end(session, process) - process->start;
    return length > 0 && length < whole - whole / 16 ? length : 0;
}

static fm_work work_of_stage(const fm_session *session, uint32_t space, const fm_process *process)
{
    fm_work work = {.start = process->start,
                    .to = fm_program_end(session, process),
                    .idle = process->slept,
                    .exact = fm_known(process->done)};
    FM_EACH (event, &session->events) {
        bool fatal = event->kind == FM_EVENT_OOM_KILL ||
                     (event->kind == FM_EVENT_REFUSAL && (event->flags & FM_EVENT_FATAL));
        if (fatal && event->space == space && event->time > work.start &&
            event->process == (uint32_t)(process - session->processes.items)) {
            work.to = FM_MIN(work.to, event->time);
            work.exact = work.ran_out = true;
        }
    }
    work.from = imports_end(session, work.start, work.to);
    return work;
}

/* The stretch around a point for which a card stayed above `idle`. */
static fm_work busy_around(const fm_series *series, size_t at, int64_t idle)
{
    const fm_point *points = series->points.items;
    size_t first = at, last = at;
    while (first > 0 && points[first - 1].low > idle)
        first--;
    while (last + 1 < series->points.count && points[last + 1].low > idle)
        last++;
    int64_t start = points[first].time;
    return (fm_work){.start = start, .from = start, .to = points[last].time, .idle = FM_UNKNOWN};
}

/* A log of a whole card may span many jobs. Those that reach the peak and come last are judged. */
static size_t jobs_on_card(fm_work *out, const fm_space *space)
{
    const fm_series *series = &space->levels[FM_USED].series;
    const fm_point *points = series->points.items;
    int64_t least = INT64_MAX;
    size_t top = 0, last = 0;
    for (size_t i = 0; i < series->points.count; i++)
        least = fm_known(points[i].low) ? FM_MIN(least, points[i].low) : least;
    if (least > FM_MIN(MOST_IDLE, space->levels[FM_USED].peak / 8))
        return 0;
    int64_t idle = least + LEAST_CONTEXT;
    for (size_t i = 0; i < series->points.count; i++) {
        top = points[i].high > points[top].high ? i : top;
        last = points[i].low > idle ? i : last;
    }
    fm_work jobs[] = {busy_around(series, top, idle), busy_around(series, last, idle)};
    size_t count = 0;
    for (size_t i = 0; i < (jobs[1].start > jobs[0].to ? 2U : 1U); i++)
        if (jobs[i].to - jobs[i].start >= LONGEST_LOAD)
            out[count++] = jobs[i];
    return count;
}

static size_t stages_of_level(fm_work *out, const fm_session *session, uint32_t index,
                              int64_t whole)
{
    const fm_space *space = &session->spaces.items[index];
    if ((space->flags & FM_SPACE_WHOLE_DEVICE) && fm_space_own_level(space) == FM_USED)
        return jobs_on_card(out, space);
    /* Another tool's file does not say whether a refusal was fatal, and may go on after it. */
    const fm_event *refusal = fm_event_latest(session, FM_EVENT_REFUSAL, index);
    if (!refusal || refusal->time <= 0 || refusal->time >= whole ||
        !fm_space_ran_out(session, index))
        return 0;
    *out = (fm_work){.to = refusal->time, .idle = FM_UNKNOWN, .exact = true, .ran_out = true};
    return 1;
}

size_t fm_stages_of(fm_work out[FM_STAGES], const fm_session *session, uint32_t space,
                    int64_t whole)
{
    if (!fm_space_has_sites(session, space))
        return stages_of_level(out, session, space, whole);
    int64_t least = largest_share(session, space) / 4;
    int64_t longest = 0, total = 0;
    FM_EACH (share, &session->shares) {
        int64_t length = stage_length(session, owner(session, share, space, least), whole);
        longest = FM_MAX(longest, length);
        total = fm_add_known(total, length);
    }
    size_t count = 0;
    /* Programs that run side by side, as ranks do, are one stage. */
    for (int64_t after = 0; count < FM_STAGES && longest && total >= whole / 10; count++) {
        const fm_process *next = NULL;
        FM_EACH (share, &session->shares) {
            const fm_process *process = owner(session, share, space, least);
            if (stage_length(session, process, whole) > longest / 4 && process->start >= after &&
                (!next || process->start < next->start))
                next = process;
        }
        if (!next)
            break;
        out[count] = work_of_stage(session, space, next);
        after = next->start + stage_length(session, next, whole) / 2 + 1;
    }
    return count;
}
