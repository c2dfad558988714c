#include "tui/filter.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

static int read_rank(const char **text)
{
    char *rest;
    *text += strspn(*text, " ");
    if (!isdigit((unsigned char)**text))
        return FM_UNKNOWN;
    long rank = strtol(*text, &rest, 10);
    *text = rest + strspn(rest, " ");
    return rank > INT_MAX ? FM_UNKNOWN : (int)rank;
}

int tui_filter_parse(tui_filter *out, const char *text)
{
    tui_filter read = {0};
    const char *next = text + strspn(text, " ");
    bool all = !*next || strcasecmp(next, "all") == 0;
    for (; !all; next++) {
        int first = read_rank(&next), last = first;
        if (*next == '-') {
            next++;
            last = read_rank(&next);
        }
        if (!fm_known(first) || last < first || (*next && *next != ','))
            return fm_fail(FM_EINVALID, "ranks are written as all, 0,2 or 0-3, not \"%s\"", text);
        if (read.count == FM_COUNT(read.ranges) || strlen(text) >= sizeof read.text)
            return fm_fail(FM_EINVALID, "that is too long a list of ranks: use ranges");
        read.ranges[read.count].first = first;
        read.ranges[read.count++].last = last;
        if (!*next)
            break;
    }
    snprintf(read.text, sizeof read.text, "%s", all ? "" : text);
    *out = read;
    return 0;
}

bool tui_filter_passes(const tui_filter *filter, int rank)
{
    for (size_t i = 0; i < filter->count; i++)
        if (rank >= filter->ranges[i].first && rank <= filter->ranges[i].last)
            return true;
    return !filter->count || !fm_known(rank);
}

bool tui_filter_passes_space(const tui_filter *filter, const fm_session *session, uint32_t space)
{
    bool ranked = false;
    if (!filter->count)
        return true;
    FM_EACH (share, &session->shares) {
        if (share->space != space || share->process == FM_NONE)
            continue;
        int rank = session->processes.items[share->process].rank;
        if (fm_known(rank) && tui_filter_passes(filter, rank))
            return true;
        ranked |= fm_known(rank);
    }
    if (ranked)
        return false;
    FM_EACH (process, &session->processes) {
        if (fm_known(process->rank) && tui_filter_passes(filter, process->rank))
            return true;
        ranked |= fm_known(process->rank);
    }
    return !ranked;
}
