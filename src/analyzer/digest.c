/* Filling the digest, and looking things up in it. */
#include "analyzer/digest.h"

#include <inttypes.h>
#include <string.h>

#include "analyze/collective.h"

enum {
    RANK_LIMIT = 1 << 20,
    DEVICE_LIMIT = 1024,
};

/* In the year 2116. Two times and a window can be added. */
#define TIME_LIMIT (INT64_MAX / 2)

static uint64_t hash_text(const char *text)
{
    return text ? fm_map_hash(text, strlen(text), 0) : 0;
}

static int find_member(fm_digest_member **out, fm_digest *digest, const fm_telemetry_event *event)
{
    /* As a seed, the rank could cancel out the digits of a short id. */
    uint64_t parts[] = {hash_text(event->job_id), hash_text(event->session_id),
                        (uint64_t)event->rank};
    uint64_t key = fm_map_hash(parts, sizeof parts, 0);
    uint32_t index = fm_map_get(&digest->by_key, key);
    if (index == FM_NONE) {
        fm_digest_member member = {
            .rank = event->rank, .world_size = event->world_size, .first = event->timestamp_ns};
        FM_TRY(fm_pool_keep(&member.session_id, &digest->pool, event->session_id));
        FM_TRY(fm_pool_keep(&member.host, &digest->pool, event->host));
        FM_TRY(fm_pool_keep(&member.job_id, &digest->pool, event->job_id));
        index = (uint32_t)digest->members.count;
        FM_TRY(FM_PUSH(&digest->members, member));
        FM_TRY(fm_map_put(&digest->by_key, key, index));
    }
    *out = &digest->members.items[index];
    return 0;
}

static int find_device(fm_digest_device **out, fm_digest_member *member, int64_t id)
{
    size_t index = 0;
    while (index < member->devices.count && member->devices.items[index].id != id)
        index++;
    if (index == DEVICE_LIMIT)
        return fm_fail(FM_EINPUT, "a session is over the limit of %d devices", DEVICE_LIMIT);
    if (index == member->devices.count)
        FM_TRY(FM_PUSH(&member->devices, (fm_digest_device){id, .most_allocated = FM_UNKNOWN}));
    *out = &member->devices.items[index];
    return 0;
}

/* Nearly every text repeats on each row, so the last answers are kept. */
static bool names_collective(fm_digest *digest, const char *text, size_t size)
{
    uint64_t hash = fm_map_hash(text, size, 0),
             *slot = &digest->plain[hash % FM_COUNT(digest->plain)];
    if (*slot == hash)
        return false;
    fm_buf_clear(&digest->scratch);
    fm_buf_add(&digest->scratch, text, size);
    if (fm_names_collective(fm_buf_string(&digest->scratch)))
        return true;
    *slot = hash;
    return false;
}

/* NOLINTNEXTLINE(misc-no-recursion): the parser limits the depth */
static bool holds_collective(fm_digest *digest, const fm_json_value *value)
{
    if (value->kind == FM_JSON_STRING)
        return names_collective(digest, value->text, value->size);
    FM_JSON_EACH(item, value)
    {
        if (holds_collective(digest, value->kind == FM_JSON_OBJECT ? item + 1 : item))
            return true;
    }
    return false;
}

static bool is_marker(fm_digest *digest, const fm_telemetry_event *event,
                      const fm_json_value *metadata)
{
    return names_collective(digest, event->event_type, strlen(event->event_type)) ||
           (event->context && names_collective(digest, event->context, strlen(event->context))) ||
           (metadata && holds_collective(digest, metadata));
}

static int keep_text(const char **out, fm_digest *digest, const fm_json_value *value)
{
    FM_TRY(fm_pool_keep(out, &digest->pool, fm_json_string(&digest->scratch, value)));
    return fm_buf_status(&digest->scratch);
}

static int add_boundary(fm_digest *digest, fm_digest_member *member, int64_t time, bool entry,
                        const fm_json_value *scope)
{
    const fm_json_value *path = fm_json_member(scope, "path");
    const fm_json_value *id = fm_json_member(scope, "scope_id");
    fm_span_row span = {.start = time, .end = FM_UNKNOWN, .entry = entry};
    if (!fm_json_has(path, FM_JSON_ARRAY) || path->span < 2 || !fm_json_has(id, FM_JSON_STRING) ||
        !fm_json_to_integer(&span.thread, fm_json_member(scope, "thread_id")))
        return 0;
    span.sequence = fm_json_count(scope, "sequence");
    FM_TRY(keep_text(&span.scope_id, digest, id));
    if (entry) {
        span.collective = holds_collective(digest, path);
        FM_TRY(keep_text(&span.thread_name, digest, fm_json_member(scope, "thread_name")));
        fm_buf_clear(&digest->scratch);
        fm_json_render(&digest->scratch, path, -1);
        FM_TRY(fm_buf_status(&digest->scratch));
        FM_TRY(fm_pool_keep(&span.path, &digest->pool, digest->scratch.data));
    }
    return FM_PUSH(&member->spans, span);
}

static int add_origin(fm_digest *digest, fm_digest_member *member, int64_t time,
                      const fm_json_value *metadata)
{
    fm_digest_origin origin = {time, fm_json_count(metadata, "origin_thread_id"), NULL};
    const fm_json_value *scope = fm_json_member(metadata, "origin_phase_scope_id");
    if (scope)
        FM_TRY(keep_text(&origin.scope_id, digest, scope));
    return fm_known(origin.thread) || origin.scope_id ? FM_PUSH(&member->origins, origin) : 0;
}

static int check(const fm_telemetry_event *event)
{
    if (event->rank < 0 || event->rank >= RANK_LIMIT || event->world_size > RANK_LIMIT)
        return fm_fail(FM_EINPUT,
                       "rank %" PRId64 " of %" PRId64 " is outside the limit of %d ranks",
                       event->rank, event->world_size, RANK_LIMIT);
    if (event->timestamp_ns < 0 || event->timestamp_ns > TIME_LIMIT)
        return fm_fail(FM_EINPUT, "timestamp_ns %" PRId64 " is not between 1970 and 2116",
                       event->timestamp_ns);
    return 0;
}

int fm_digest_add(fm_digest *digest, const fm_telemetry_event *event, const fm_json_value *metadata)
{
    fm_digest_member *member;
    fm_digest_device *device;
    int64_t time = event->timestamp_ns;
    FM_TRY(check(event));
    FM_TRY(find_member(&member, digest, event));
    FM_TRY(find_device(&device, member, event->device_id));
    member->first = FM_MIN(member->first, time);
    member->last = FM_MAX(member->last, time);
    device->most_allocated = FM_MAX(device->most_allocated, event->allocated);
    if (is_marker(digest, event, metadata))
        FM_TRY(FM_PUSH(&member->markers, time));
    if (strcmp(event->event_type, "sample") == 0) {
        member->sample_count++;
        FM_TRY(add_origin(digest, member, time, metadata));
        return FM_PUSH(&device->samples, (fm_digest_sample){time, event->allocated, event->reserved,
                                                            event->used, event->total});
    }
    member->other_count++;
    bool entry = strcmp(event->event_type, "phase_enter") == 0;
    if (!entry && strcmp(event->event_type, "phase_exit") != 0)
        return 0;
    return add_boundary(digest, member, time, entry, fm_json_member(metadata, "phase_scope"));
}

void fm_digest_member_free(fm_digest_member *member)
{
    FM_EACH (device, &member->devices)
        FM_RELEASE(&device->samples);
    FM_RELEASE(&member->devices);
    FM_RELEASE(&member->spans);
    FM_RELEASE(&member->markers);
    FM_RELEASE(&member->origins);
}

void fm_digest_free(fm_digest *digest)
{
    FM_EACH (member, &digest->members)
        fm_digest_member_free(member);
    FM_RELEASE(&digest->members);
    fm_pool_free(&digest->pool);
    fm_map_free(&digest->by_key);
    fm_buf_free(&digest->scratch);
}

size_t fm_digest_search(const void *items, size_t count, size_t size, int64_t time)
{
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (*(const int64_t *)((const char *)items + middle * size) < time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void fm_digest_moment(fm_json *json, const fm_digest_member *member, int64_t time)
{
    fm_json_object(json, "moment");
    fm_json_text(json, "session_id", member->session_id);
    fm_json_integer(json, "rank", member->rank);
    fm_json_integer(json, "timestamp_ns", time);
    size_t at = FM_DIGEST_SEARCH(&member->origins, time);
    if (at < member->origins.count && member->origins.items[at].time == time) {
        fm_json_known(json, "origin_thread_id", member->origins.items[at].thread);
        fm_json_text(json, "origin_phase_scope_id", member->origins.items[at].scope_id);
    }
    fm_json_array(json, "spans");
    for (const fm_span_row *span = NULL; (span = fm_span_rows_open(&member->spans, time, span));) {
        fm_json_object(json, NULL);
        fm_json_integer(json, "thread_id", span->thread);
        fm_json_text(json, "thread_name", span->thread_name ? span->thread_name : "");
        fm_json_text(json, "scope_id", span->scope_id);
        fm_json_text(json, "path", span->path);
        fm_json_integer(json, "start_ns", span->start);
        fm_json_integer(json, "end_ns", span->end);
        fm_json_integer(json, "sequence", span->sequence);
        fm_json_object_end(json);
    }
    fm_json_array_end(json);
    fm_json_object_end(json);
}
