#include "analyze/work.h"

#include <string.h>

#include "analyze/context.h"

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

size_t fm_stages_of(fm_work out[FM_STAGES], const fm_session *session, uint32_t space,
                    int64_t whole)
{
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
