#include "analyze/repeats.h"

#include <string.h>

static uint64_t with_text(uint64_t seed, const char *text)
{
    return fm_map_hash(text ? text : "", text ? strlen(text) : 0, seed);
}

/* The advice stands for the cause. */
static uint64_t gist_of(const fm_finding *finding)
{
    int64_t numbers[] = {finding->severity, finding->place.line,
                         finding->session->spaces.items[finding->space].kind};
    uint64_t key = with_text(fm_map_hash(numbers, sizeof numbers, 0), finding->kind);
    key = with_text(with_text(key, finding->advice), finding->holder);
    return with_text(key, finding->place.file);
}

static bool is_like(const fm_finding *a, const fm_finding *b)
{
    return (a->session != b->session || a->space != b->space) && a->bytes / 2 <= b->bytes &&
           b->bytes / 2 <= a->bytes;
}

int fm_mark_repeats(fm_findings *findings)
{
    fm_map firsts = {0};
    fm_finding *all = findings->list.items;
    int rc = 0;
    for (uint32_t i = 0; i < findings->list.count && rc == 0; i++) {
        /* Without ranks, several sessions may be different runs. */
        if (all[i].space == FM_NONE || !fm_known(all[i].rank) || all[i].bytes < 0)
            continue;
        uint64_t key = gist_of(&all[i]);
        uint32_t first = fm_map_get(&firsts, key);
        all[i].repeat = first != FM_NONE && is_like(&all[first], &all[i]);
        if (all[i].repeat)
            all[first].repeats++;
        else
            rc = fm_map_put(&firsts, key, i);
    }
    fm_map_free(&firsts);
    return rc;
}
