#include "render/ranks.h"

#include "model/ranks.h"

enum {
    INDENT = 7,
    MOST_LISTED = 8
};

static const fm_space *space_of(const fm_rank *rank)
{
    return rank->space == FM_NONE ? NULL : &rank->session->spaces.items[rank->space];
}

static void put_row(fm_screen *screen, const fm_rank *rank)
{
    fm_screen_put(screen, FM_PLAIN, "%*d  peak %10s  left %10s  %s %s", INDENT + 3, rank->rank,
                  fm_bytes_label(rank->peak).text, fm_bytes_label(rank->headroom).text,
                  rank->session->host ? rank->session->host : "",
                  space_of(rank) ? space_of(rank)->name : "");
    fm_screen_newline(screen);
}

static bool is_on_gpu(const fm_rank *rank)
{
    return space_of(rank) && space_of(rank)->kind == FM_SPACE_GPU;
}

/* A rank that used no GPU has the host's peak, which must not pass for a GPU's. */
static void summarise(fm_buf *out, const fm_ranks *ranks, bool list)
{
    const fm_rank *tightest = ranks->tightest;
    int64_t least = INT64_MAX, most = FM_UNKNOWN;
    size_t on_gpus = 0;
    FM_EACH (rank, &ranks->list)
        on_gpus += is_on_gpu(rank);
    bool mixed = on_gpus && on_gpus < ranks->list.count;
    FM_EACH (rank, &ranks->list) {
        if (mixed && !is_on_gpu(rank))
            continue;
        least = fm_known(rank->peak) ? FM_MIN(least, rank->peak) : least;
        most = FM_MAX(most, rank->peak);
    }
    fm_buf_printf(out, "%zu of %d", ranks->list.count, ranks->world_size);
    if (list) {
        FM_EACH (rank, &ranks->list)
            fm_buf_printf(out, "%s %d: %s%s", rank == ranks->list.items ? "; peaks" : ",",
                          rank->rank, fm_bytes_label(rank->peak).text,
                          mixed && !is_on_gpu(rank) ? " (host)" : "");
    } else if (fm_known(most)) {
        fm_buf_printf(out, "; %speaks from %s to %s", mixed ? "GPU " : "",
                      fm_bytes_label(least).text, fm_bytes_label(most).text);
    }
    if (tightest)
        fm_buf_printf(out, "; tightest is rank %d, with %s left on %s", tightest->rank,
                      fm_bytes_label(tightest->headroom).text, space_of(tightest)->name);
}

void fm_render_ranks_text(fm_screen *screen, const fm_job *job, bool all)
{
    fm_ranks ranks = {0};
    fm_buf text = {0};
    screen->out->failed |= fm_ranks_gather(&ranks, job) < 0;
    if (ranks.list.count > 1 && !screen->out->failed) {
        summarise(&text, &ranks, !all && ranks.list.count <= MOST_LISTED);
        fm_screen_put(screen, FM_BOLD, "ranks");
        fm_screen_pad(screen, INDENT);
        fm_screen_wrap(screen, FM_PLAIN, INDENT, fm_buf_string(&text));
        fm_screen_newline(screen);
        for (size_t i = 0; all && i < ranks.list.count; i++)
            put_row(screen, &ranks.list.items[i]);
    }
    screen->out->failed |= text.failed;
    fm_buf_free(&text);
    fm_ranks_free(&ranks);
}

void fm_render_ranks_json(fm_json *json, const fm_job *job)
{
    fm_ranks ranks = {0};
    json->out->failed |= fm_ranks_gather(&ranks, job) < 0;
    fm_json_known(json, "world_size", ranks.list.count ? ranks.world_size : FM_UNKNOWN);
    fm_json_array(json, "ranks");
    FM_EACH (rank, &ranks.list) {
        const fm_space *space = space_of(rank);
        fm_json_object(json, NULL);
        fm_json_known(json, "rank", rank->rank);
        fm_json_text(json, "host", rank->session->host);
        fm_json_text(json, "session", rank->session->id);
        fm_json_known(json, "pid", rank->session->processes.items[rank->process].pid);
        fm_json_known(json, "restarts", rank->restarts);
        fm_json_text(json, "space", space ? space->name : NULL);
        fm_json_known(json, "peak_bytes", rank->peak);
        fm_json_known(json, "limit_bytes", space ? space->limit : FM_UNKNOWN);
        fm_json_known(json, "headroom_bytes", rank->headroom);
        fm_json_flag(json, "tightest", rank == ranks.tightest);
        fm_json_object_end(json);
    }
    fm_json_array_end(json);
    fm_ranks_free(&ranks);
}
