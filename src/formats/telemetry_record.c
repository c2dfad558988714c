#include "formats/telemetry_record.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"

void fm_telemetry_gather(fm_telemetry_record *out, fm_telemetry_decoder *decoder,
                         const fm_json_value *object)
{
    *out = (fm_telemetry_record){.object = object};
    if (object->kind != FM_JSON_OBJECT)
        return;
    size_t position = 0;
    FM_JSON_EACH(name, object)
    {
        fm_telemetry_key *key = &decoder->order[position++ % FM_ALL_KEYS];
        *key = fm_telemetry_key_of(name->text, name->size, *key);
        if (*key < FM_ALL_KEYS)
            out->values[*key] = name + 1;
        if (*key >= FM_KEYS && !out->stranger)
            out->stranger = name;
    }
}

bool fm_telemetry_resembles(const fm_telemetry_record *record)
{
    const fm_json_value *const *has = record->values;
    return (has[FM_KEY_TIMESTAMP_NS] || has[FM_OLD_TIMESTAMP]) &&
           (has[FM_KEY_EVENT_TYPE] || has[FM_KEY_ALLOCATED] || has[FM_KEY_USED] ||
            has[FM_OLD_ALLOCATED] || has[FM_OLD_MB] || has[FM_SNAPSHOT_ALLOCATED]);
}

typedef struct decoding {
    fm_telemetry_event *event;
    fm_telemetry_decoder *decoder;
    const fm_telemetry_record *record;
    bool exact; /* a value must have just its schema's type */
} decoding;

static bool given(const fm_json_value *value)
{
    return value && value->kind != FM_JSON_NULL;
}

static int wrong(fm_telemetry_key key, const char *wanted, const fm_json_value *value)
{
    return fm_fail(FM_EINVALID, "%s must be %s, not %s%.*s", fm_telemetry_fields[key].name, wanted,
                   value->kind == FM_JSON_STRING ? "the text " : "", (int)FM_MIN(value->size, 40),
                   value->text);
}

static int read_integer(int64_t *out, const decoding *d, fm_telemetry_key key,
                        const fm_json_value *value)
{
    bool plain = true;
    for (size_t i = 0; d->exact && plain && i < value->size; i++)
        plain = value->kind == FM_JSON_NUMBER && !strchr(".eE", value->text[i]);
    return plain && fm_json_to_integer(out, value) ? 0 : wrong(key, "an integer", value);
}

/* Does nothing for a value that is absent or null. */
static int store(const decoding *d, fm_telemetry_key key, const fm_json_value *value)
{
    const fm_telemetry_field *field = &fm_telemetry_fields[key];
    void *place = (char *)d->event + field->offset;
    if (!given(value) || field->type == FM_TYPE_OTHER)
        return 0;
    if (field->type == FM_TYPE_TEXT) {
        const char *text = fm_json_string(&d->decoder->texts[key], value);
        if (!text || (d->exact && value->kind != FM_JSON_STRING))
            return wrong(key, "a string", value);
        if (*text || d->exact)
            *(const char **)place = text;
        return fm_buf_status(&d->decoder->texts[key]);
    }
    /* pandas writes a missing number as NaN. */
    if (!d->exact && value->size == 3 && strncasecmp(value->text, "nan", 3) == 0)
        return 0;
    int64_t number;
    FM_TRY(read_integer(&number, d, key, value));
    if (field->type == FM_TYPE_SIZE && (number < 0 || number >= FM_BYTES_MAX))
        return wrong(key, number < 0 ? ">= 0" : "under 1 EiB", value);
    *(int64_t *)place = number;
    return 0;
}

static int check_keys(const fm_telemetry_record *record, int version)
{
    if (record->stranger)
        return fm_fail(FM_EINVALID, "Unknown telemetry fields: %.*s",
                       (int)FM_MIN(record->stranger->size, 80), record->stranger->text);
    if (version == 2 && record->values[FM_KEY_SESSION_ID])
        return fm_fail(FM_EINVALID, "Unknown telemetry fields: session_id");
    for (fm_telemetry_key key = 0; key < FM_KEYS; key++) {
        const fm_json_value *value = record->values[key];
        bool optional = (key >= FM_KEY_JOB_ID && key <= FM_KEY_WORLD_SIZE) ||
                        (key == FM_KEY_SESSION_ID && version == 2);
        if (!value && !optional)
            return fm_fail(FM_EINVALID, "Missing required telemetry fields: %s",
                           fm_telemetry_fields[key].name);
        if (fm_json_has(value, FM_JSON_NULL) && key <= FM_KEY_DEVICE_ID && key != FM_KEY_JOB_ID)
            return wrong(key,
                         fm_telemetry_fields[key].type == FM_TYPE_TEXT ? "a string" : "an integer",
                         value);
    }
    return 0;
}

static int read_scaled(int64_t *out, const decoding *d, fm_telemetry_key key, double scale)
{
    const fm_json_value *value = d->record->values[key];
    double number;
    if (!fm_json_to_real(&number, value) || number < 0 || number * scale >= 0x1p63 ||
        (key == FM_OLD_MB && number * scale >= (double)FM_BYTES_MAX))
        return wrong(key, key == FM_OLD_MB ? "a number of megabytes" : "Unix seconds", value);
    *out = (int64_t)(number * scale);
    return 0;
}

static int64_t legacy_device(const decoding *d)
{
    const fm_json_value *const *values = d->record->values;
    const char *name = fm_json_string(&d->decoder->texts[FM_OLD_DEVICE], values[FM_OLD_DEVICE]);
    const char *colon = name ? strrchr(name, ':') : NULL;
    if (name && strcasestr(name, "cpu"))
        return -1;
    if (colon && fm_known(fm_text_number(colon + 1)))
        return fm_text_number(colon + 1);
    return (name && strncasecmp(name, "/gpu", 4) == 0) || given(values[FM_OLD_MB]) ? 0 : -1;
}

static const char *legacy_collector(const decoding *d)
{
    static const char *const by_backend[][2] = {
        {"cuda", "stormlog.cuda_tracker"},
        {"rocm", "stormlog.rocm_tracker"},
        {"mps", "stormlog.mps_tracker"},
        {"cpu", "stormlog.cpu_tracker"},
        {"jax", "stormlog.jax.memory_tracker"},
        {"tensorflow", "stormlog.tensorflow.memory_tracker"},
    };
    const fm_json_value *const *values = d->record->values, *backend = values[FM_OLD_BACKEND];
    if (!given(backend))
        backend = fm_json_member(values[FM_KEY_METADATA], "backend");
    for (size_t i = 0; i < FM_COUNT(by_backend); i++)
        if (fm_json_is(backend, by_backend[i][0]))
            return by_backend[i][1];
    if (given(values[FM_OLD_MB]))
        return "stormlog.tensorflow.memory_tracker";
    if (given(values[FM_OLD_ALLOCATED]))
        return d->event->device_id == -1 ? "stormlog.cpu_tracker" : "stormlog.cuda_tracker";
    return d->decoder->collector ? d->decoder->collector : "legacy.unknown";
}

/* Stores what stands in for the canonical keys, weakest first, so that the better overwrites it. */
static int store_fallbacks(const decoding *d)
{
    static const fm_telemetry_key in_metadata[] = {
        FM_KEY_SESSION_ID,   FM_KEY_PID,          FM_KEY_HOST,       FM_KEY_JOB_ID,
        FM_KEY_RANK,         FM_KEY_LOCAL_RANK,   FM_KEY_WORLD_SIZE, FM_OLD_TOTAL_BYTES,
        FM_OLD_DEVICE_TOTAL, FM_OLD_TOTAL_MEMORY,
    };
    const fm_json_value *const *values = d->record->values;
    for (size_t i = 0; i < FM_COUNT(in_metadata); i++) {
        const char *name = fm_telemetry_fields[in_metadata[i]].name;
        FM_TRY(store(d, in_metadata[i], fm_json_member(values[FM_KEY_METADATA], name)));
    }
    if (given(values[FM_OLD_TIMESTAMP]) && !given(values[FM_KEY_TIMESTAMP_NS]))
        FM_TRY(read_scaled(&d->event->timestamp_ns, d, FM_OLD_TIMESTAMP, 1e9));
    if (given(values[FM_OLD_MB]))
        FM_TRY(read_scaled(&d->event->allocated, d, FM_OLD_MB, FM_MIB));
    /* Stormlog itself ignores the keys from FM_OLD_USED on. */
    for (int key = (d->decoder->strict ? FM_OLD_USED : FM_ALL_KEYS) - 1; key >= FM_KEYS; key--)
        FM_TRY(store(d, key, values[key]));
    d->event->device_id = legacy_device(d);
    d->event->sampling_interval_ms = d->decoder->interval_ms;
    return 0;
}

static void complete_legacy(fm_telemetry_event *event, bool strict)
{
    if (!fm_known(event->allocated))
        event->allocated = strict ? FM_MAX(event->used, 0) : event->used;
    if (!strict)
        return;
    if (!fm_known(event->reserved))
        event->reserved = event->allocated;
    if (!fm_known(event->used))
        event->used = event->allocated;
    if (event->change == FM_CHANGE_UNKNOWN)
        event->change = 0;
    if (!fm_known(event->free) && fm_known(event->total))
        event->free = FM_MAX(event->total - event->used, 0);
}

static void add_member(fm_buf *out, const fm_json_value *name, const fm_json_value *value)
{
    fm_buf_text(out, out->size > 1 ? ", " : "");
    fm_json_render(out, name, -1);
    fm_buf_text(out, ": ");
    fm_json_render(out, value, -1);
}

/* The identity moves out of a legacy row's metadata, and its `metadata_X` keys move in as `X`. */
static void add_legacy_members(fm_buf *out, const fm_json_value *metadata, const fm_json_value *row)
{
    static const char prefix[] = "metadata_";
    if (metadata) {
        FM_JSON_EACH(name, metadata)
        {
            fm_telemetry_key key = fm_telemetry_key_of(name->text, name->size, FM_ALL_KEYS);
            if (key != FM_KEY_SESSION_ID && (key < FM_KEY_JOB_ID || key > FM_KEY_WORLD_SIZE))
                add_member(out, name, name + 1);
        }
    }
    if (!row)
        return;
    FM_JSON_EACH(name, row)
    {
        if (name->size < sizeof prefix || memcmp(name->text, prefix, sizeof prefix - 1) != 0)
            continue;
        fm_json_value rest = *name;
        rest.text += sizeof prefix - 1;
        rest.size -= sizeof prefix - 1;
        add_member(out, &rest, name + 1);
    }
}

static int store_metadata(const decoding *d, bool legacy)
{
    const fm_json_value *metadata = d->record->values[FM_KEY_METADATA];
    bool usable = fm_json_has(metadata, FM_JSON_OBJECT);
    if (!usable && metadata && (d->exact || (given(metadata) && d->decoder->strict)))
        return wrong(FM_KEY_METADATA, "an object", metadata);
    if (d->decoder->skip_metadata)
        return 0;
    fm_buf *text = &d->decoder->texts[FM_KEY_METADATA];
    fm_buf_clear(text);
    if (usable && !legacy) {
        fm_json_render(text, metadata, -1);
    } else {
        fm_buf_text(text, "{");
        if (legacy)
            add_legacy_members(text, usable ? metadata : NULL, d->record->object);
        fm_buf_text(text, "}");
    }
    d->event->metadata = text->data;
    return fm_buf_status(text);
}

static int read_version(const decoding *d)
{
    const fm_json_value *value = d->record->values[FM_KEY_SCHEMA_VERSION];
    int64_t version;
    FM_TRY(read_integer(&version, d, FM_KEY_SCHEMA_VERSION, value));
    if (version < 2 || version > 4)
        return fm_fail(FM_EINVALID, "Unsupported schema_version: %" PRId64 " (2 to 4 are known)",
                       version);
    d->event->schema_version = (int)version;
    return d->exact ? check_keys(d->record, (int)version) : 0;
}

int fm_telemetry_decode(fm_telemetry_event *out, fm_telemetry_decoder *decoder,
                        const fm_telemetry_record *record)
{
    if (record->object && record->object->kind != FM_JSON_OBJECT)
        return fm_fail(FM_EINVALID, "an event must be an object");
    bool legacy = !record->values[FM_KEY_SCHEMA_VERSION];
    decoding d = {out, decoder, record, decoder->strict && record->object && !legacy};
    if (legacy && decoder->refuse_legacy)
        return fm_fail(FM_EINVALID, "Legacy record conversion is disabled: no schema_version");
    *out = fm_telemetry_event_blank();
    out->timestamp_ns = out->local_rank = out->world_size = INT64_MIN;
    out->event_type = "sample";
    out->host = "unknown";
    FM_TRY(legacy ? store_fallbacks(&d) : read_version(&d));
    for (fm_telemetry_key key = 0; key < FM_KEYS; key++)
        FM_TRY(store(&d, key, record->values[key]));
    FM_TRY(store_metadata(&d, legacy));

    if (out->timestamp_ns < 0)
        return fm_fail(FM_EINVALID, out->timestamp_ns == INT64_MIN ? "the event has no timestamp"
                                                                   : "timestamp_ns must be >= 0");
    if (out->local_rank == INT64_MIN)
        out->local_rank = out->rank;
    if (out->world_size == INT64_MIN)
        out->world_size = 1;
    if (!out->collector)
        out->collector = legacy_collector(&d);
    if (legacy) {
        complete_legacy(out, decoder->strict);
        out->schema_version = 2;
    }
    /* No analysis can use a rank or a pid outside these, whatever the mode. */
    if (out->rank < 0 || out->rank >= INT32_MAX || out->pid < -1 || out->pid > INT32_MAX)
        return fm_fail(FM_EINVALID, "%s is out of range",
                       out->pid < -1 || out->pid > INT32_MAX ? "pid" : "rank");
    if (decoder->strict)
        FM_TRY(fm_telemetry_check(out));
    bool whole = fm_known(out->allocated) && fm_known(out->reserved) && fm_known(out->used) &&
                 out->change != FM_CHANGE_UNKNOWN;
    out->schema_version = whole ? FM_MAX(out->schema_version, 3) : 4;
    return 0;
}

void fm_telemetry_decoder_free(fm_telemetry_decoder *decoder)
{
    for (size_t i = 0; i < FM_COUNT(decoder->texts); i++)
        fm_buf_free(&decoder->texts[i]);
}
