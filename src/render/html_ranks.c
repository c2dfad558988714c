/* The rows of the HTML report's heat maps: each rank's largest process, on GPUs and on the host. */
#include "render/html_data.h"

enum {
    CELLS = 128 * 1024 /* in one map, unless that leaves a row fewer than 8 */
};

typedef struct row {
    int rank;
    size_t session;
    uint32_t space;
    const fm_gauge *gauge;
    int64_t end;
} row;

typedef FM_VEC(row) rows;

/* The rank of all of a session's processes, or FM_UNKNOWN. */
static int only_rank(const fm_session *session)
{
    int rank = session->processes.count ? session->processes.items[0].rank : FM_UNKNOWN;
    FM_EACH (process, &session->processes)
        if (process->rank != rank)
            return FM_UNKNOWN;
    return rank;
}

static int list_space(rows *out, const fm_session *session, size_t number, uint32_t space)
{
    size_t before = out->count;
    FM_EACH (share, &session->shares) {
        if (share->space != space || share->process == FM_NONE)
            continue;
        const fm_process *process = &session->processes.items[share->process];
        row added = {process->rank, number, space, fm_html_main_gauge(share->levels),
                     fm_known(process->end) ? process->end : session->duration};
        if (fm_known(added.rank) && fm_known(added.gauge->peak))
            FM_TRY(FM_PUSH(out, added));
    }
    row whole = {only_rank(session), number, space,
                 fm_html_main_gauge(session->spaces.items[space].levels), session->duration};
    bool stands_in = out->count == before && fm_known(whole.rank) && fm_known(whole.gauge->peak);
    return stands_in ? FM_PUSH(out, whole) : 0;
}

static int by_rank_then_peak(const void *left, const void *right)
{
    const row *a = left, *b = right;
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    return (a->gauge->peak < b->gauge->peak) - (a->gauge->peak > b->gauge->peak);
}

static int list_rows(rows *out, const fm_job *job, fm_space_kind kind)
{
    for (size_t i = 0; i < job->sessions.count; i++) {
        const fm_session *session = job->sessions.items[i];
        for (uint32_t space = 0; space < session->spaces.count; space++)
            if (session->spaces.items[space].kind == kind)
                FM_TRY(list_space(out, session, i, space));
    }
    FM_SORT(out, by_rank_then_peak);
    size_t kept = 0;
    FM_EACH (each, out)
        if (!kept || out->items[kept - 1].rank != each->rank)
            out->items[kept++] = *each;
    out->count = kept;
    return 0;
}

/* How long after the job's first session another began. */
static int64_t delay(const fm_job *job, size_t session)
{
    int64_t first = job->sessions.items[0]->start_unix_ns;
    int64_t start = job->sessions.items[session]->start_unix_ns;
    return fm_known(first) && start > first ? start - first : 0;
}

static void put_map(fm_json *json, const fm_job *job, const rows *list, const char *name)
{
    int64_t top = 0, duration = 0;
    FM_EACH (each, list) {
        top = FM_MAX(top, each->gauge->peak);
        duration = FM_MAX(duration, fm_add_known(delay(job, each->session), each->end));
    }
    size_t columns = FM_MAX(FM_MIN(CELLS / list->count, FM_HTML_COLUMNS), 8);
    fm_json_object(json, NULL);
    fm_json_text(json, "name", name);
    fm_json_known(json, "top", top);
    fm_json_known(json, "duration", fm_html_time(duration));
    fm_json_array(json, "rows");
    FM_EACH (each, list) {
        int64_t late = delay(job, each->session);
        fm_json_array(json, NULL);
        fm_json_known(json, NULL, each->rank);
        fm_json_known(json, NULL, (int64_t)each->session);
        fm_json_known(json, NULL, each->space);
        fm_json_known(json, NULL, each->gauge->peak);
        fm_json_known(json, NULL, fm_html_time(fm_add_known(late, each->end)));
        fm_html_put_sketch(json, NULL, &each->gauge->series, -late, duration - late, columns, top);
        fm_json_array_end(json);
    }
    fm_json_array_end(json);
    fm_json_object_end(json);
}

void fm_html_put_ranks(fm_json *json, const fm_job *job)
{
    fm_json_array(json, "rankMaps");
    for (int gpu = 1; gpu >= 0; gpu--) {
        rows list = {0};
        json->out->failed |= list_rows(&list, job, gpu ? FM_SPACE_GPU : FM_SPACE_HOST) < 0;
        if (list.count > 1)
            put_map(json, job, &list, gpu ? "GPU" : "Host");
        FM_RELEASE(&list);
    }
    fm_json_array_end(json);
}
