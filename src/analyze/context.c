#include "analyze/context.h"

#include <string.h>

#define MANY_REFUSALS 4

uint32_t fm_space_of_kind(const fm_session *session, fm_space_kind kind)
{
    for (uint32_t i = 0; i < session->spaces.count; i++)
        if (session->spaces.items[i].kind == kind)
            return i;
    return FM_NONE;
}

const char *fm_space_title(const fm_space *space)
{
    if (space->kind == FM_SPACE_HOST)
        return "the host";
    if (space->kind == FM_SPACE_SHM)
        return "/dev/shm";
    if (strcmp(space->name, "tpu") == 0)
        return "the TPU";
    if (strcmp(space->name, "npu") == 0)
        return "the NPU";
    return strcmp(space->name, FM_UNTOLD_GPU) == 0 ? "the GPU" : space->name;
}

bool fm_space_has_sites(const fm_session *session, uint32_t space)
{
    FM_EACH (site, &session->sites)
        if (site->space == space && site->series.points.count)
            return true;
    return false;
}

fm_level fm_space_own_level(const fm_space *space)
{
    for (fm_level level = 0; level < FM_LEVELS; level++)
        if (fm_known(space->levels[level].peak))
            return level;
    return FM_USED;
}

static int64_t highest(const fm_gauge *gauge, int64_t from, int64_t to)
{
    fm_point whole;
    fm_series_resample(&whole, 1, &gauge->series, from, FM_MAX(from, to));
    bool within = gauge->peak_time >= from && gauge->peak_time <= to;
    return within ? FM_MAX(whole.high, gauge->peak) : whole.high;
}

int64_t fm_space_fill(const fm_space *space, int64_t from, int64_t to)
{
    return FM_MAX(highest(&space->levels[fm_space_main_level(space)], from, to),
                  highest(&space->levels[FM_EVERYONE], from, to));
}

bool fm_space_is_tight(const fm_space *space, int64_t from, int64_t to)
{
    int64_t fill = fm_space_fill(space, from, to);
    int64_t own = highest(&space->levels[fm_space_main_level(space)], from, to);
    if (space->kind == FM_SPACE_GPU) {
        int64_t allocated = highest(&space->levels[FM_ALLOCATED], from, to);
        int64_t reserved = highest(&space->levels[FM_RESERVED], from, to);
        int64_t cache = fm_known(allocated) ? FM_MAX(reserved - allocated, 0) : 0;
        fill -= cache;
        own -= cache;
    }
    /* A small job on a machine that others have filled has nothing to change. */
    return space->limit > 0 && (double)fill >= FM_NEARLY_FULL * (double)space->limit &&
           own >= space->limit / 5;
}

const fm_event *fm_event_latest(const fm_session *session, fm_event_kind kind, uint32_t space)
{
    const fm_event *found = NULL;
    FM_EACH (event, &session->events)
        if (event->kind == kind && (space == FM_NONE || event->space == space) &&
            (!found || event->time >= found->time))
            found = event;
    return found;
}

/* As under `| tee`: the program died of it, and the shell around it had nothing more to do. */
static bool ended_the_work(const fm_session *session, const fm_event *refusal)
{
    if (!(refusal->flags & FM_EVENT_FATAL) || refusal->process == FM_NONE)
        return false;
    FM_EACH (process, &session->processes)
        if (process->start > refusal->time)
            return false;
    int64_t end = session->processes.items[refusal->process].end;
    return !fm_known(end) || session->duration - end <= FM_SECOND / 2;
}

bool fm_refusal_was_caught(const fm_session *session, const fm_event *refusal)
{
    return (refusal->flags & FM_EVENT_SURVIVED) ||
           (fm_session_succeeded(session) && !ended_the_work(session, refusal));
}

bool fm_kill_struck_job(const fm_session *session, const fm_event *kill)
{
    return kill->process != FM_NONE || session->duration - kill->time <= FM_DYING;
}

static bool is_its_last(const fm_session *session, const fm_event *refusal)
{
    FM_EACH (event, &session->events)
        if (event > refusal && event->kind == FM_EVENT_REFUSAL &&
            event->process == refusal->process)
            return false;
    return true;
}

/* A worker's exception is seldom seen. But the one that failed ends first, and at once, while a
 * sibling that has been refused again and again is then stopped. */
static bool is_graver(const fm_session *session, const fm_event *event, const fm_event *last)
{
    if (event->process == last->process || last->time - event->time > FM_WINDING_UP)
        return false;
    if (event->flags & FM_EVENT_FATAL)
        return true;
    int64_t end = fm_program_end(session, &session->processes.items[event->process]);
    return last->count >= MANY_REFUSALS && !(event->flags & FM_EVENT_RESUMED) &&
           end - event->time <= FM_SURVIVAL &&
           end <= fm_program_end(session, &session->processes.items[last->process]);
}

const fm_event *fm_gravest_refusal(const fm_session *session, uint32_t space)
{
    const fm_event *last = fm_event_latest(session, FM_EVENT_REFUSAL, space);
    if (!last || last->process == FM_NONE || (last->flags & FM_EVENT_FATAL) ||
        !fm_session_failed(session))
        return last;
    for (size_t i = session->events.count; i-- > 0;) {
        const fm_event *event = &session->events.items[i];
        if (event->kind == FM_EVENT_REFUSAL && event->space == space && event->process != FM_NONE &&
            is_graver(session, event, last) && is_its_last(session, event))
            return event;
    }
    return last;
}

bool fm_space_ran_out(const fm_session *session, uint32_t space)
{
    const fm_event *refusal = fm_gravest_refusal(session, space);
    const fm_event *kill = fm_event_latest(session, FM_EVENT_OOM_KILL, space);
    return (refusal && !fm_refusal_was_caught(session, refusal)) ||
           (kill && fm_kill_struck_job(session, kill) && fm_session_failed(session));
}

const char *fm_setting_of(const fm_session *session, const char *name)
{
    FM_EACH (setting, &session->settings)
        if (strcmp(setting->name, name) == 0)
            return setting->value;
    return NULL;
}

/* PyTorch allows spaces around an option's colon. */
static bool starts_but_for_spaces(const char *text, const char *option)
{
    for (; *option; text++)
        if (*text != ' ' && *text != *option++)
            return false;
    return true;
}

bool fm_allocator_has(const fm_session *session, const char *option)
{
    static const char *const names[] = {"PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_HIP_ALLOC_CONF",
                                        "PYTORCH_ALLOC_CONF"};
    for (size_t i = 0; i < FM_COUNT(names); i++)
        for (const char *at = fm_setting_of(session, names[i]); at && *at; at++)
            if (starts_but_for_spaces(at, option))
                return true;
    return false;
}

bool fm_place_same(const fm_frame *a, const fm_frame *b)
{
    return a && b && a->file && b->file && fm_known(a->line) && a->line == b->line &&
           strcmp(a->file, b->file) == 0;
}
