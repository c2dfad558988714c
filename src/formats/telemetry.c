/* The event's keys, and the rules that it must keep. */
#include <inttypes.h>
#include <string.h>

#include "formats/telemetry_keys.h"

#define FIELD(name, type, member)                                                                  \
    {name, sizeof(name) - 1, FM_TYPE_##type, offsetof(fm_telemetry_event, member)}
#define OTHER(name) {name, sizeof(name) - 1, FM_TYPE_OTHER, 0}

const fm_telemetry_field fm_telemetry_fields[FM_ALL_KEYS] = {
    OTHER("schema_version"),
    FIELD("session_id", TEXT, session_id),
    FIELD("timestamp_ns", INTEGER, timestamp_ns),
    FIELD("event_type", TEXT, event_type),
    FIELD("collector", TEXT, collector),
    FIELD("sampling_interval_ms", INTEGER, sampling_interval_ms),
    FIELD("pid", INTEGER, pid),
    FIELD("host", TEXT, host),
    FIELD("job_id", TEXT, job_id),
    FIELD("rank", INTEGER, rank),
    FIELD("local_rank", INTEGER, local_rank),
    FIELD("world_size", INTEGER, world_size),
    FIELD("device_id", INTEGER, device_id),
    FIELD("allocator_allocated_bytes", SIZE, allocated),
    FIELD("allocator_reserved_bytes", SIZE, reserved),
    FIELD("allocator_active_bytes", SIZE, active),
    FIELD("allocator_inactive_bytes", SIZE, inactive),
    FIELD("allocator_change_bytes", INTEGER, change),
    FIELD("device_used_bytes", SIZE, used),
    FIELD("device_free_bytes", SIZE, free),
    FIELD("device_total_bytes", SIZE, total),
    FIELD("context", TEXT, context),
    FIELD("metadata", OTHER, metadata),
    OTHER("timestamp"),
    FIELD("type", TEXT, event_type),
    FIELD("message", TEXT, context),
    FIELD("memory_allocated", SIZE, allocated),
    OTHER("memory_mb"),
    FIELD("memory_reserved", SIZE, reserved),
    FIELD("memory_change", INTEGER, change),
    FIELD("total_memory", SIZE, total),
    FIELD("device_total", SIZE, total),
    FIELD("total_bytes", SIZE, total),
    OTHER("device"),
    OTHER("backend"),
    FIELD("device_used", SIZE, used),
    FIELD("device_free", SIZE, free),
    FIELD("active_memory", SIZE, active),
    FIELD("inactive_memory", SIZE, inactive),
    FIELD("allocated_memory", SIZE, allocated),
    FIELD("reserved_memory", SIZE, reserved),
};

/* Schema 4's flags. The first ones each speak for a counter. */
static const struct {
    const char *name;
    fm_telemetry_key key;
} flags[] = {
    {"supports_allocator_allocated", FM_KEY_ALLOCATED},
    {"supports_allocator_reserved", FM_KEY_RESERVED},
    {"supports_allocator_active", FM_KEY_ACTIVE},
    {"supports_allocator_inactive", FM_KEY_INACTIVE},
    {"supports_device_used", FM_KEY_USED},
    {"supports_device_free", FM_KEY_FREE},
    {"supports_device_total", FM_KEY_TOTAL},
    {"supports_native_allocator_history", FM_KEYS},
    {"supports_fragmentation_analysis", FM_KEYS},
    {"supports_allocator_attribution", FM_KEYS},
    {"supports_bounded_profiling", FM_KEYS},
};

fm_telemetry_event fm_telemetry_event_blank(void)
{
    return (fm_telemetry_event){
        .pid = -1,
        .world_size = 1,
        .device_id = -1,
        .allocated = FM_UNKNOWN,
        .reserved = FM_UNKNOWN,
        .active = FM_UNKNOWN,
        .inactive = FM_UNKNOWN,
        .change = FM_CHANGE_UNKNOWN,
        .used = FM_UNKNOWN,
        .free = FM_UNKNOWN,
        .total = FM_UNKNOWN,
    };
}

static bool is_named(fm_telemetry_key key, const char *name, size_t length)
{
    return fm_telemetry_fields[key].length == length &&
           memcmp(fm_telemetry_fields[key].name, name, length) == 0;
}

fm_telemetry_key fm_telemetry_key_of(const char *name, size_t length, fm_telemetry_key guess)
{
    if (guess < FM_ALL_KEYS && is_named(guess, name, length))
        return guess;
    fm_telemetry_key key = 0;
    while (key < FM_ALL_KEYS && !is_named(key, name, length))
        key++;
    return key;
}

bool fm_telemetry_number(int64_t *out, const fm_telemetry_event *event, fm_telemetry_key key)
{
    const fm_telemetry_field *field = &fm_telemetry_fields[key];
    *out = event->schema_version;
    if (key != FM_KEY_SCHEMA_VERSION)
        memcpy(out, (const char *)event + field->offset, sizeof *out);
    return field->type == FM_TYPE_SIZE ? fm_known(*out) : *out != FM_CHANGE_UNKNOWN;
}

const char *fm_telemetry_text(const fm_telemetry_event *event, fm_telemetry_key key)
{
    return *(const char *const *)((const char *)event + fm_telemetry_fields[key].offset);
}

static bool is_null(const fm_telemetry_event *event, fm_telemetry_key key)
{
    int64_t value;
    return key != FM_KEYS && !fm_telemetry_number(&value, event, key);
}

/* The first counter that is null but may be so only in schema 4, else FM_KEYS. */
static fm_telemetry_key missing_counter(const fm_telemetry_event *event)
{
    static const fm_telemetry_key needed[] = {FM_KEY_ALLOCATED, FM_KEY_RESERVED, FM_KEY_CHANGE,
                                              FM_KEY_USED};
    for (size_t i = 0; i < FM_COUNT(needed); i++)
        if (is_null(event, needed[i]))
            return needed[i];
    return FM_KEYS;
}

static void add_text(fm_buf *out, const char *key, const fm_json_value *given, const char *other)
{
    fm_buf_printf(out, "\"%s\": ", key);
    if (fm_json_has(given, FM_JSON_STRING) && given->size)
        fm_json_render(out, given, -1);
    else
        fm_json_quote(out, other, strlen(other));
    fm_buf_text(out, ", ");
}

static void add_capabilities(fm_buf *out, fm_telemetry_event *event)
{
    fm_json_document document = {0};
    int rc = fm_json_parse(&document, event->metadata, strlen(event->metadata), FM_JSON_PLAIN);
    const fm_json_value *metadata = rc == 0 ? document.values.items : NULL;
    if (fm_json_has(metadata, FM_JSON_OBJECT) && !fm_json_member(metadata, "memory_capabilities")) {
        fm_buf_add(out, metadata->text, metadata->size - 1);
        fm_buf_printf(out, "%s\"memory_capabilities\": {", metadata->span > 1 ? ", " : "");
        add_text(out, "backend", fm_json_member(metadata, "backend"),
                 event->device_id < 0 ? "cpu" : "unknown");
        add_text(out, "telemetry_collector", NULL, event->collector ? event->collector : "unknown");
        add_text(out, "sampling_source", fm_json_member(metadata, "sampling_source"), "unknown");
        for (size_t i = 0; i < FM_COUNT(flags); i++)
            fm_buf_printf(out, "%s\"%s\": %s", i ? ", " : "", flags[i].name,
                          flags[i].key == FM_KEYS || is_null(event, flags[i].key) ? "false"
                                                                                  : "true");
        fm_buf_text(out, "}}");
        event->metadata = out->failed ? event->metadata : out->data;
    }
    out->failed |= rc == FM_ENOMEM;
    fm_json_document_free(&document);
}

fm_telemetry_event fm_telemetry_settle(fm_buf *scratch, const fm_telemetry_event *event)
{
    fm_telemetry_event settled = *event;
    if (!settled.metadata || !*settled.metadata)
        settled.metadata = "{}";
    if (!fm_known(settled.allocated))
        settled.change = FM_CHANGE_UNKNOWN;
    /* A soft limit can be passed, but readers refuse a row that says so. */
    if (FM_MAX(settled.used, settled.free) > settled.total)
        settled.total = FM_UNKNOWN;
    if (settled.schema_version == 0 || settled.schema_version == 3)
        settled.schema_version = missing_counter(&settled) == FM_KEYS ? 3 : 4;
    if (settled.schema_version == 4)
        add_capabilities(scratch, &settled);
    return settled;
}

static int check_capabilities(const fm_telemetry_event *event, const fm_json_value *given)
{
    static const char *const texts[] = {"backend", "telemetry_collector", "sampling_source"};
    if (!fm_json_has(given, FM_JSON_OBJECT))
        return fm_fail(FM_EINVALID, "schema 4 needs the object metadata.memory_capabilities");
    for (size_t i = 0; i < FM_COUNT(texts); i++) {
        const fm_json_value *text = fm_json_member(given, texts[i]);
        if (!fm_json_has(text, FM_JSON_STRING) || !text->size)
            return fm_fail(FM_EINVALID, "memory_capabilities.%s must be a non-empty string",
                           texts[i]);
    }
    for (size_t i = 0; i < FM_COUNT(flags); i++) {
        const fm_json_value *flag = fm_json_member(given, flags[i].name);
        fm_telemetry_key key = flags[i].key;
        if (fm_json_has(flag, FM_JSON_TRUE))
            continue;
        if (!fm_json_has(flag, FM_JSON_FALSE))
            return fm_fail(FM_EINVALID, "memory_capabilities.%s must be a boolean", flags[i].name);
        if (key == FM_KEY_ALLOCATED && is_null(event, key))
            key = FM_KEY_CHANGE;
        if (key != FM_KEYS && !is_null(event, key))
            return fm_fail(FM_EINVALID, "%s must be null when %s is false",
                           fm_telemetry_fields[key].name, flags[i].name);
    }
    if (given->span != 1 + 2 * (FM_COUNT(texts) + FM_COUNT(flags)))
        return fm_fail(FM_EINVALID, "memory_capabilities has an unknown key");
    return 0;
}

static int check_metadata(const fm_telemetry_event *event)
{
    const char *text = event->metadata ? event->metadata : "{}";
    fm_json_document document = {0};
    int rc = fm_json_parse(&document, text, strlen(text), FM_JSON_PLAIN);
    if (rc == 0)
        rc =
            check_capabilities(event, fm_json_member(document.values.items, "memory_capabilities"));
    fm_json_document_free(&document);
    return rc;
}

static int check_texts(const fm_telemetry_event *event)
{
    for (fm_telemetry_key key = 0; key < FM_KEY_CONTEXT; key++) {
        if (fm_telemetry_fields[key].type != FM_TYPE_TEXT)
            continue;
        const char *text = fm_telemetry_text(event, key);
        bool optional =
            key == FM_KEY_JOB_ID || (key == FM_KEY_SESSION_ID && event->schema_version == 2);
        if (text ? !text[strspn(text, " \t\n\r\f\v")] : !optional)
            return fm_fail(FM_EINVALID, "%s must be a non-empty string",
                           fm_telemetry_fields[key].name);
    }
    return 0;
}

static int at_least(const fm_telemetry_event *event, fm_telemetry_key key, int least)
{
    int64_t value;
    fm_telemetry_number(&value, event, key);
    return value >= least ? 0
                          : fm_fail(FM_EINVALID, "%s must be >= %d, not %" PRId64,
                                    fm_telemetry_fields[key].name, least, value);
}

int fm_telemetry_check(const fm_telemetry_event *event)
{
    int version = event->schema_version;
    if (version != 0 && (version < 2 || version > 4))
        return fm_fail(FM_EINVALID, "Unsupported schema_version: %d", version);
    FM_TRY(check_texts(event));
    FM_TRY(at_least(event, FM_KEY_TIMESTAMP_NS, 0));
    FM_TRY(at_least(event, FM_KEY_INTERVAL, 0));
    FM_TRY(at_least(event, FM_KEY_PID, -1));
    FM_TRY(at_least(event, FM_KEY_RANK, 0));
    FM_TRY(at_least(event, FM_KEY_LOCAL_RANK, 0));
    FM_TRY(at_least(event, FM_KEY_WORLD_SIZE, 1));
    if (FM_MAX(event->rank, event->local_rank) >= event->world_size)
        return fm_fail(FM_EINVALID, "%s must be < world_size",
                       event->rank >= event->world_size ? "rank" : "local_rank");
    if (fm_known(event->total) && FM_MAX(event->used, event->free) > event->total)
        return fm_fail(FM_EINVALID, "device_%s_bytes cannot exceed device_total_bytes",
                       event->used > event->total ? "used" : "free");
    if (version == 4)
        return check_metadata(event);
    fm_telemetry_key missing = version ? missing_counter(event) : FM_KEYS;
    return missing == FM_KEYS
               ? 0
               : fm_fail(FM_EINVALID, "%s must be an integer", fm_telemetry_fields[missing].name);
}
