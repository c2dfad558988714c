#include "model/session.h"

#include <stdarg.h>
#include <string.h>

#include "base/text.h"

enum {
    FEW_POINTS = 16,
    NOTE_KINDS = 50,  /* room in a capture for one of each; a recorder has about 30 */
    BUSY_SITES = 4096 /* beyond these, more sites get no more points between them */
};

int fm_session_create(fm_session **out, size_t resolution)
{
    *out = malloc(sizeof **out);
    if (!*out)
        return fm_fail_memory();
    **out = (fm_session){
        .id = "",
        .pid = FM_UNKNOWN,
        .world_size = FM_UNKNOWN,
        .first_rank = FM_UNKNOWN,
        .exit_code = FM_UNKNOWN,
        .signal = FM_UNKNOWN,
        .start_unix_ns = FM_UNKNOWN,
        .duration = FM_UNKNOWN,
        .interval = FM_UNKNOWN,
        .process_count = FM_UNKNOWN,
        .most_processes = FM_UNKNOWN,
        .resolution = resolution,
        .share_resolution = (resolution + 3) / 4,
    };
    return 0;
}

static void free_levels(fm_gauge *levels)
{
    for (int level = 0; level < FM_LEVELS; level++)
        fm_series_free(&levels[level].series);
}

void fm_session_free(fm_session *session)
{
    if (!session)
        return;
    FM_EACH (space, &session->spaces)
        free_levels(space->levels);
    FM_EACH (share, &session->shares)
        free_levels(share->levels);
    FM_EACH (site, &session->sites)
        fm_series_free(&site->series);
    FM_RELEASE(&session->spaces);
    FM_RELEASE(&session->processes);
    FM_RELEASE(&session->shares);
    FM_RELEASE(&session->sites);
    FM_RELEASE(&session->events);
    FM_RELEASE(&session->notes);
    FM_RELEASE(&session->phases);
    FM_RELEASE(&session->spans);
    FM_RELEASE(&session->phase_peaks);
    FM_RELEASE(&session->cache_states);
    FM_RELEASE(&session->settings);
    FM_RELEASE(&session->holders);
    fm_stacks_free(&session->stacks);
    fm_pool_free(&session->pool);
    fm_map_free(&session->share_index);
    fm_map_free(&session->site_index);
    fm_map_free(&session->phase_index);
    free(session);
}

const char *fm_status_name(fm_status status)
{
    static const char *const names[] = {"running", "completed", "interrupted", "incomplete"};
    return names[status];
}

static void blank_levels(fm_gauge *levels)
{
    for (int level = 0; level < FM_LEVELS; level++)
        levels[level] = (fm_gauge){.peak = FM_UNKNOWN, .peak_time = FM_UNKNOWN};
}

fm_space fm_space_blank(void)
{
    fm_space space = {.name = "unknown", .limit = FM_UNKNOWN};
    blank_levels(space.levels);
    for (int moment = 0; moment < FM_MOMENTS; moment++)
        space.layouts[moment] =
            (fm_layout){FM_UNKNOWN, FM_UNKNOWN, FM_UNKNOWN, FM_UNKNOWN, FM_UNKNOWN};
    return space;
}

fm_process fm_process_blank(void)
{
    return (fm_process){.pid = FM_UNKNOWN,
                        .parent_pid = FM_UNKNOWN,
                        .rank = FM_UNKNOWN,
                        .start = FM_UNKNOWN,
                        .end = FM_UNKNOWN,
                        .done = FM_UNKNOWN,
                        .copied = FM_UNKNOWN,
                        .resident = FM_UNKNOWN,
                        .slept = FM_UNKNOWN};
}

fm_share fm_share_blank(void)
{
    fm_share share = {.process = FM_NONE, .space = FM_NONE};
    blank_levels(share.levels);
    return share;
}

fm_site fm_site_blank(void)
{
    return (fm_site){.space = FM_NONE, .stack = FM_NONE, .rank = FM_UNKNOWN};
}

fm_event fm_event_blank(fm_event_kind kind)
{
    return (fm_event){.kind = kind,
                      .space = FM_NONE,
                      .process = FM_NONE,
                      .stack = FM_NONE,
                      .free = FM_UNKNOWN,
                      .cap = FM_UNKNOWN,
                      .time = FM_UNKNOWN,
                      .bytes = FM_UNKNOWN,
                      .count = 1,
                      .duration = FM_UNKNOWN,
                      .levels = {FM_UNKNOWN, FM_UNKNOWN, FM_UNKNOWN, FM_UNKNOWN}};
}

fm_phase_peak fm_phase_peak_blank(uint32_t phase, uint32_t space)
{
    return (fm_phase_peak){phase, space, {FM_UNKNOWN, FM_UNKNOWN, FM_UNKNOWN}};
}

int fm_session_space(uint32_t *out, fm_session *session, fm_space_kind kind, const char *name)
{
    for (*out = 0; *out < session->spaces.count; ++*out)
        if (strcmp(session->spaces.items[*out].name, name) == 0)
            return 0;
    fm_space space = fm_space_blank();
    space.kind = kind;
    FM_TRY(fm_pool_keep(&space.name, &session->pool, name));
    return FM_PUSH(&session->spaces, space);
}

int fm_session_share(uint32_t *out, fm_session *session, uint32_t process, uint32_t space)
{
    uint64_t key = fm_map_pair(process, space);
    *out = fm_map_get(&session->share_index, key);
    if (*out != FM_NONE)
        return 0;
    fm_share share = fm_share_blank();
    share.process = process;
    share.space = space;
    *out = (uint32_t)session->shares.count;
    FM_TRY(FM_PUSH(&session->shares, share));
    return fm_map_put(&session->share_index, key, *out);
}

int fm_session_site(uint32_t *out, fm_session *session, uint32_t space, uint32_t stack, int rank,
                    uint32_t flags)
{
    uint32_t identity[] = {space, stack, (uint32_t)rank, flags};
    uint64_t key = fm_map_hash(identity, sizeof identity, 0);
    *out = fm_map_get(&session->site_index, key);
    if (*out != FM_NONE)
        return 0;
    fm_site site = {.space = space, .stack = stack, .rank = rank, .flags = flags};
    *out = (uint32_t)session->sites.count;
    FM_TRY(FM_PUSH(&session->sites, site));
    return fm_map_put(&session->site_index, key, *out);
}

bool fm_session_noted(const fm_session *session, const char *lead)
{
    FM_EACH (note, &session->notes)
        if (fm_text_starts(note->text, lead))
            return true;
    return false;
}

static uint64_t kind_of_note(const char *format, const char *text)
{
    uint64_t kind = 1;
    for (const char *at = strcmp(format, "%s") == 0 ? text : format; *at;) {
        size_t size = strcspn(at, "0123456789");
        kind = fm_map_hash(at, size, kind);
        at += size + strspn(at + size, "0123456789");
    }
    return kind;
}

int fm_session_note(fm_session *session, bool warning, const char *format, ...)
{
    char text[1536];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fm_note added = {.warning = warning, .text = text, .kind = kind_of_note(format, text)};
    bool repeats = false;
    FM_EACH (note, &session->notes) {
        if (strcmp(note->text, text) == 0)
            return 0;
        repeats |= note->kind == added.kind;
    }
    if (repeats && session->notes.count >= FM_NOTES_MAX - NOTE_KINDS) {
        added = (fm_note){.warning = true,
                          .text = "There are too many notes: some are left out, each like one that "
                                  "is given."};
        if (fm_session_noted(session, added.text))
            return 0;
    }
    FM_TRY(fm_pool_keep(&added.text, &session->pool, added.text));
    return FM_PUSH(&session->notes, added);
}

void fm_gauge_raise(fm_gauge *gauge, int64_t time, int64_t value)
{
    if (value > gauge->peak) {
        gauge->peak = value;
        gauge->peak_time = time;
    }
}

static size_t site_resolution(const fm_session *session)
{
    size_t most = (session->resolution + 15) / 16;
    if (session->busy_sites <= BUSY_SITES || most <= FEW_POINTS)
        return most;
    return FM_MAX(most * BUSY_SITES / session->busy_sites, FEW_POINTS);
}

/* Goes by the series' room, which unlike its count never falls. */
static void count_if_busy(fm_session *session, const fm_series *series, size_t room_before)
{
    session->busy_sites += room_before <= FEW_POINTS && series->points.capacity > FEW_POINTS;
}

int fm_site_add_point(fm_session *session, uint32_t site, fm_point point)
{
    fm_series *series = &session->sites.items[site].series;
    size_t room = series->points.capacity;
    FM_TRY(fm_series_add_point(series, site_resolution(session), point));
    count_if_busy(session, series, room);
    return 0;
}

int fm_space_sample(fm_session *session, uint32_t space, fm_level level, int64_t time,
                    int64_t value, int64_t high)
{
    fm_gauge *gauge = &session->spaces.items[space].levels[level];
    session->duration = FM_MAX(session->duration, time);
    fm_gauge_raise(gauge, time, FM_MAX(value, high));
    return fm_series_add(&gauge->series, session->resolution, time, value, high);
}

int fm_share_sample(fm_session *session, uint32_t share, fm_level level, int64_t time,
                    int64_t value, int64_t high)
{
    fm_gauge *gauge = &session->shares.items[share].levels[level];
    session->duration = FM_MAX(session->duration, time);
    fm_gauge_raise(gauge, time, FM_MAX(value, high));
    return fm_series_add(&gauge->series, session->share_resolution, time, value, high);
}

int fm_site_sample(fm_session *session, uint32_t site, int64_t time, int64_t value, int64_t high)
{
    fm_site *entry = &session->sites.items[site];
    session->duration = FM_MAX(session->duration, time);
    entry->high = FM_MAX(entry->high, FM_MAX(value, high));
    size_t room = entry->series.points.capacity;
    FM_TRY(fm_series_add(&entry->series, site_resolution(session), time, value, high));
    count_if_busy(session, &entry->series, room);
    return 0;
}

fm_level fm_space_main_level(const fm_space *space)
{
    static const fm_level order[] = {FM_USED, FM_RESERVED, FM_ALLOCATED, FM_EVERYONE};
    for (size_t i = 0; i < FM_COUNT(order); i++)
        if (fm_known(space->levels[order[i]].peak))
            return order[i];
    return FM_USED;
}
