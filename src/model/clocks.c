#include "model/clocks.h"

#include <string.h>

enum {
    MOST_MARKS = 512
};

/* Sets the first session so far that may be of the same host. One that names no host may be. */
static int first_of_host(size_t *out, fm_map *hosts, const fm_session *session, size_t index)
{
    uint64_t key = session->host ? fm_map_hash(session->host, strlen(session->host), 0) : 0;
    if (fm_map_get(hosts, key) == FM_NONE)
        FM_TRY(fm_map_put(hosts, key, (uint32_t)index));
    *out = session->host ? FM_MIN(fm_map_get(hosts, key), fm_map_get(hosts, 0)) : 0;
    return 0;
}

static int64_t origin(const fm_session *session)
{
    return FM_MAX(session->start_unix_ns, 0);
}

/* When its ranks began: torchrun starts them together, after the nodes have met. */
static int64_t ranks_start(const fm_session *session)
{
    FM_EACH (process, &session->processes)
        if (fm_known(process->rank) && fm_known(process->start) && process->pid != session->pid &&
            (process->rank != session->processes.items[0].rank))
            return origin(session) + process->start;
    return origin(session);
}

/* The ends of one process's first spans, each keyed by its phase's name and its turn in that phase.
 */
typedef struct marks {
    fm_map index;
    uint64_t keys[MOST_MARKS];
    int64_t times[MOST_MARKS];
    uint32_t count;
} marks;

static int gather_marks(marks *out, const fm_session *session)
{
    fm_map_free(&out->index);
    out->count = 0;
    /* Where spans were dropped, a turn's number means nothing. */
    int64_t entries = 0;
    FM_EACH (phase, &session->phases)
        entries = fm_add_known(entries, phase->count);
    if (entries > (int64_t)session->spans.count)
        return 0;
    FM_EACH (span, &session->spans) {
        if (span->process != session->spans.items[0].process || !fm_known(span->end) ||
            span->phase == FM_NONE || out->count == MOST_MARKS)
            continue;
        const char *name = session->phases.items[span->phase].name;
        uint64_t key = fm_map_hash(name, strlen(name), 0);
        while (fm_map_get(&out->index, key) != FM_NONE)
            key++;
        FM_TRY(fm_map_put(&out->index, key, out->count));
        out->keys[out->count] = key;
        out->times[out->count++] = origin(session) + span->end;
    }
    return 0;
}

static int compare_times(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static bool skew_by_phases(fm_alignment *out, const marks *first, const marks *other)
{
    int64_t shifts[MOST_MARKS];
    size_t count = 0;
    for (uint32_t i = 0; i < other->count; i++) {
        uint32_t at = fm_map_get(&first->index, other->keys[i]);
        if (at != FM_NONE)
            shifts[count++] = other->times[i] - first->times[at];
    }
    if (count < 3)
        return false;
    qsort(shifts, count, sizeof *shifts, compare_times);
    out->skew = shifts[count / 2];
    out->doubt = shifts[count * 3 / 4] / 2 - shifts[count / 4] / 2;
    return true;
}

static void skew_by_ends(fm_alignment *out, const fm_session *first, const fm_session *other)
{
    int64_t start = ranks_start(other) - ranks_start(first);
    int64_t end = origin(other) - origin(first) + other->duration - first->duration;
    if (first->status == FM_RUNNING || first->status == FM_INTERRUPTED ||
        other->status == FM_RUNNING || other->status == FM_INTERRUPTED)
        end = start;
    out->skew = (start < 0) != (end < 0) ? 0 : llabs(start) < llabs(end) ? start : end;
    out->doubt = FM_MIN(llabs(start / 2 - end / 2), llabs(out->skew));
}

int fm_clocks_align(fm_alignment *out, const fm_job *job)
{
    if (!job->sessions.count)
        return 0;
    const fm_session *first = job->sessions.items[0];
    marks *pair = calloc(2, sizeof *pair);
    if (!pair)
        return fm_fail_memory();
    fm_map hosts = {0};
    int rc = gather_marks(&pair[0], first);
    for (size_t i = 0; i < job->sessions.count && rc == 0; i++) {
        const fm_session *session = job->sessions.items[i];
        size_t same = 0;
        rc = first_of_host(&same, &hosts, session, i);
        out[i] = same < i ? out[same] : (fm_alignment){0};
        if (i && same == i) {
            rc = gather_marks(&pair[1], session);
            if (!skew_by_phases(&out[i], &pair[0], &pair[1]))
                skew_by_ends(&out[i], first, session);
        }
        out[i].offset = origin(session) - origin(first) - out[i].skew;
    }
    fm_map_free(&hosts);
    fm_map_free(&pair[0].index);
    fm_map_free(&pair[1].index);
    free(pair);
    return rc;
}
