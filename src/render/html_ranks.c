/* The rows of the HTML report's heat maps: each rank's main process, on its GPU and on the host. */
#include "model/clocks.h"
#include "model/ranks.h"
#include "render/html_data.h"

enum {
    CELLS = 128 * 1024 /* in one map, unless that leaves a row fewer than 8 */
};

typedef struct row {
    int rank;
    uint32_t space;
    int64_t session;
    const fm_gauge *gauge;
    int64_t offset, end; /* of its session's clock, and of its process on that clock */
    int64_t peak;
} row;

typedef FM_VEC(row) rows;

static int list_rows(rows *out, const fm_ranks *ranks, const fm_alignment *clocks,
                     fm_space_kind kind)
{
    FM_EACH (rank, &ranks->list) {
        row added = {rank->rank, fm_rank_space(rank, kind), (int64_t)rank->session_index,
                     .end = rank->session->processes.items[rank->process].end};
        for (int level = FM_USED; added.space != FM_NONE && level >= 0 && !added.gauge; level--)
            added.gauge = fm_rank_gauge(rank, added.space, (fm_level)level);
        added.offset = clocks[added.session].offset;
        added.end = FM_MAX(fm_known(added.end) ? added.end : rank->session->duration, 0);
        if (!added.gauge)
            continue;
        added.peak = added.space == rank->space ? rank->peak : added.gauge->peak;
        FM_TRY(FM_PUSH(out, added));
    }
    return 0;
}

static void put_map(fm_json *json, const rows *list, const char *name)
{
    int64_t top = 0, first = INT64_MAX, last = INT64_MIN;
    FM_EACH (each, list) {
        top = FM_MAX(top, each->gauge->peak);
        first = FM_MIN(first, each->offset);
        last = FM_MAX(last, each->offset + each->end);
    }
    size_t columns = FM_MAX(FM_MIN(CELLS / list->count, FM_HTML_COLUMNS), 8);
    fm_json_object(json, NULL);
    fm_json_text(json, "name", name);
    fm_json_known(json, "top", top);
    fm_json_known(json, "duration", last - first);
    fm_json_array(json, "rows");
    FM_EACH (each, list) {
        fm_json_array(json, NULL);
        fm_json_known(json, NULL, each->rank);
        fm_json_known(json, NULL, each->session);
        fm_json_known(json, NULL, each->space);
        fm_json_known(json, NULL, each->peak);
        fm_json_known(json, NULL, each->offset - first + each->end);
        fm_html_put_sketch(json, NULL, &each->gauge->series, first - each->offset,
                           last - each->offset, columns, top);
        fm_json_array_end(json);
    }
    fm_json_array_end(json);
    fm_json_object_end(json);
}

void fm_html_put_ranks(fm_json *json, const fm_job *job)
{
    fm_ranks ranks = {0};
    fm_alignment *clocks = calloc(job->sessions.count, sizeof *clocks);
    int rc = clocks ? fm_ranks_gather(&ranks, job) : fm_fail_memory();
    rc = rc < 0 ? rc : fm_clocks_align(clocks, job);
    fm_json_array(json, "rankMaps");
    for (int gpu = 1; gpu >= 0 && rc == 0; gpu--) {
        rows list = {0};
        rc = list_rows(&list, &ranks, clocks, gpu ? FM_SPACE_GPU : FM_SPACE_HOST);
        if (list.count > 1)
            put_map(json, &list, gpu ? "GPU" : "Host");
        FM_RELEASE(&list);
    }
    fm_json_array_end(json);
    json->out->failed |= rc < 0;
    fm_ranks_free(&ranks);
    free(clocks);
}
