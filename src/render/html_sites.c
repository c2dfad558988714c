/* A space's sites for the HTML report. The heaviest keep their stacks; the others are summed by
 * line, and the lightest lines into one, so that every total stays exact. */
#include "model/chart.h"
#include "render/html_data.h"

/* Sites that the page shows as one. */
typedef struct group {
    uint32_t line;  /* in `lines`, or FM_NONE */
    uint32_t stack; /* in the session, or FM_NONE */
    uint32_t flags;
    bool merged; /* its stacks were left out */
    int64_t at[FM_MOMENTS];
    int64_t *samples; /* one for each of the times */
} group;

/* Entries of one of the session's tables, numbered in the order in which they are first needed. */
typedef struct selection {
    FM_VEC(uint32_t) chosen;
    fm_map numbers;
} selection;

typedef struct digest {
    const fm_session *session;
    uint32_t space;
    FM_VEC(int64_t) times;
    fm_lines lines;
    FM_VEC(group) groups;
    fm_map line_index, group_index;
    selection nodes, frames;
} digest;

static int64_t weigh(const fm_site *site, const void *context)
{
    (void)context;
    int64_t most = site->high;
    for (fm_moment moment = 0; moment < FM_MOMENTS; moment++)
        most = FM_MAX(most, site->at[moment]);
    return site->flags & FM_SITE_MAPPED ? 0 : most;
}

/* An import's stack is long and says little, so it must be much larger to be kept. */
static int64_t merit(const fm_site *site)
{
    return weigh(site, NULL) / (site->flags & FM_SITE_IMPORT ? 16 : 1);
}

static int by_merit(const void *left, const void *right)
{
    const fm_site *a = *(const fm_site *const *)left, *b = *(const fm_site *const *)right;
    int64_t first = merit(a), second = merit(b);
    return first != second ? (first < second) - (first > second) : (a > b) - (a < b);
}

static int choose_times(digest *all, size_t most)
{
    FM_TRY(FM_RESERVE(&all->times, most));
    int64_t *times = all->times.items, last = FM_UNKNOWN;
    FM_TRY(fm_chart_times(times, all->session, all->space, 0, FM_MAX(all->session->duration, 0),
                          most));
    for (size_t i = 0; i < most; i++)
        if (times[i] > last)
            last = times[all->times.count++] = times[i];
    return 0;
}

static int choose_lines(digest *all, size_t most)
{
    FM_TRY(fm_lines_by(&all->lines, all->session, all->space, weigh, NULL));
    all->lines.count = FM_MIN(all->lines.count, most);
    for (uint32_t i = 0; i < all->lines.count; i++) {
        const fm_site *site = &all->session->sites.items[all->lines.items[i].site];
        FM_TRY(fm_map_put(&all->line_index, fm_site_line_key(all->session, site), i));
    }
    return 0;
}

static int add_site(digest *all, const fm_site *site, bool keep_stack)
{
    group added = {.line = fm_map_get(&all->line_index, fm_site_line_key(all->session, site)),
                   .flags = site->flags};
    added.merged = !keep_stack || added.line == FM_NONE;
    added.stack = added.merged ? FM_NONE : site->stack;
    added.flags &= added.line == FM_NONE ? FM_SITE_ESTIMATED : UINT32_MAX;
    uint32_t identity[] = {added.line, added.stack, added.flags};
    uint64_t key = fm_map_hash(identity, sizeof identity, 0);
    uint32_t index = fm_map_get(&all->group_index, key);
    if (index >= all->groups.count) {
        index = (uint32_t)all->groups.count;
        FM_TRY(fm_map_put(&all->group_index, key, index));
        FM_TRY(FM_PUSH(&all->groups, added));
        all->groups.items[index].samples = calloc(all->times.count + 1, sizeof(int64_t));
    }
    group *sum = &all->groups.items[index];
    if (!sum->samples)
        return fm_fail_memory();
    for (fm_moment moment = 0; moment < FM_MOMENTS; moment++)
        sum->at[moment] = fm_add_known(sum->at[moment], site->at[moment]);
    fm_chart_add_site(sum->samples, site, all->times.items, all->times.count);
    return 0;
}

static int group_sites(digest *all, size_t stacks)
{
    FM_VEC(const fm_site *) sites = {0};
    int rc = 0;
    FM_EACH (site, &all->session->sites)
        if (rc == 0 && site->space == all->space && weigh(site, NULL) > 0)
            rc = FM_PUSH(&sites, site);
    FM_SORT(&sites, by_merit);
    for (size_t i = 0; i < sites.count && rc == 0; i++)
        rc = add_site(all, sites.items[i], all->groups.count < stacks);
    FM_RELEASE(&sites);
    return rc;
}

/* Puts the number that the page knows an entry by. */
static void put_number(fm_json *json, selection *table, uint32_t index)
{
    uint32_t number = index == FM_NONE ? FM_NONE : fm_map_get(&table->numbers, index);
    if (index != FM_NONE && number == FM_NONE) {
        number = (uint32_t)table->chosen.count;
        json->out->failed |=
            FM_PUSH(&table->chosen, index) < 0 || fm_map_put(&table->numbers, index, number) < 0;
    }
    fm_json_known(json, NULL, fm_html_index(number));
}

/* Line, stack, estimated, merged, the bytes at each moment, and then a pair for each change: how
 * many samples after the last one it came, and the new value. */
static void put_group(fm_json *json, digest *all, const group *entry)
{
    fm_json_array(json, NULL);
    fm_json_known(json, NULL, fm_html_index(entry->line));
    put_number(json, &all->nodes, entry->stack);
    fm_json_known(json, NULL, (entry->flags & FM_SITE_ESTIMATED) != 0);
    fm_json_known(json, NULL, entry->merged);
    for (fm_moment moment = 0; moment < FM_MOMENTS; moment++)
        fm_json_known(json, NULL, entry->at[moment]);
    int64_t held = 0;
    for (size_t i = 0, changed = 0; i < all->times.count; i++) {
        if (entry->samples[i] == held)
            continue;
        held = entry->samples[i];
        fm_json_known(json, NULL, (int64_t)(i - changed));
        fm_json_known(json, NULL, held);
        changed = i;
    }
    fm_json_array_end(json);
}

static void put_lines(fm_json *json, const char *key, const fm_session *session,
                      const fm_lines *lines)
{
    fm_json_array(json, key);
    FM_EACH (line, lines) {
        fm_json_object(json, NULL);
        fm_html_put_frame(json, session, &line->frame);
        fm_json_known(json, "bytes", line->bytes);
        if (line->inferred)
            fm_json_flag(json, "inferred", true);
        if (session->sites.items[line->site].flags & FM_SITE_IMPORT)
            fm_json_flag(json, "imports", true);
        fm_json_object_end(json);
    }
    fm_json_array_end(json);
}

/* Each node is a frame and its caller. Putting a node may choose another. */
static void put_stacks(fm_json *json, digest *all)
{
    static const char *const kinds[] = {"lost", "user", "library", "native"};
    const fm_stacks *stacks = &all->session->stacks;
    fm_json_array(json, "nodes");
    for (size_t i = 0; i < all->nodes.chosen.count; i++) {
        fm_stack node = stacks->nodes.items[all->nodes.chosen.items[i]];
        bool lost = node.frame == FM_NONE || !stacks->frames.items[node.frame].file;
        put_number(json, &all->frames, lost ? FM_NONE : node.frame);
        put_number(json, &all->nodes, node.caller);
    }
    fm_json_array_end(json);
    fm_json_array(json, "frames");
    FM_EACH (index, &all->frames.chosen) {
        const fm_frame *frame = &stacks->frames.items[*index];
        fm_json_object(json, NULL);
        fm_json_text(json, "kind", kinds[frame->kind]);
        fm_html_put_frame(json, all->session, frame);
        fm_json_object_end(json);
    }
    fm_json_array_end(json);
}

static void put_digest(fm_json *json, digest *all)
{
    fm_json_array(json, "samples");
    FM_EACH (time, &all->times)
        fm_json_known(json, NULL, *time);
    fm_json_array_end(json);
    put_lines(json, "lines", all->session, &all->lines);
    fm_json_array(json, "sites");
    FM_EACH (entry, &all->groups)
        put_group(json, all, entry);
    fm_json_array_end(json);
    put_stacks(json, all);
}

void fm_html_put_sites(fm_json *json, const fm_session *session, uint32_t space,
                       const fm_html_detail *detail)
{
    digest all = {.session = session, .space = space};
    int rc = choose_times(&all, detail->samples);
    rc = rc < 0 ? rc : choose_lines(&all, detail->lines);
    rc = rc < 0 ? rc : group_sites(&all, detail->stacks);
    if (rc == 0)
        put_digest(json, &all);
    rc = rc < 0 ? rc : fm_lines_mapped(&all.lines, session, space);
    all.lines.count = FM_MIN(all.lines.count, detail->rows);
    put_lines(json, "mapped", session, &all.lines);
    json->out->failed |= rc < 0;

    FM_EACH (entry, &all.groups)
        free(entry->samples);
    FM_RELEASE(&all.groups);
    FM_RELEASE(&all.times);
    FM_RELEASE(&all.lines);
    FM_RELEASE(&all.nodes.chosen);
    FM_RELEASE(&all.frames.chosen);
    fm_map_free(&all.nodes.numbers);
    fm_map_free(&all.frames.numbers);
    fm_map_free(&all.line_index);
    fm_map_free(&all.group_index);
}
