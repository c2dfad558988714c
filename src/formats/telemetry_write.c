/* An event as JSON or CSV. It runs for every sample, so it is written without a generator. */
#include <string.h>

#include "formats/csv.h"
#include "formats/telemetry_keys.h"

static const fm_telemetry_key sorted_keys[FM_KEYS] = {
    FM_KEY_ACTIVE,     FM_KEY_ALLOCATED,    FM_KEY_CHANGE,     FM_KEY_INACTIVE,
    FM_KEY_RESERVED,   FM_KEY_COLLECTOR,    FM_KEY_CONTEXT,    FM_KEY_FREE,
    FM_KEY_DEVICE_ID,  FM_KEY_TOTAL,        FM_KEY_USED,       FM_KEY_EVENT_TYPE,
    FM_KEY_HOST,       FM_KEY_JOB_ID,       FM_KEY_LOCAL_RANK, FM_KEY_METADATA,
    FM_KEY_PID,        FM_KEY_RANK,         FM_KEY_INTERVAL,   FM_KEY_SCHEMA_VERSION,
    FM_KEY_SESSION_ID, FM_KEY_TIMESTAMP_NS, FM_KEY_WORLD_SIZE,
};

static void add_number(fm_buf *out, const fm_telemetry_event *event, fm_telemetry_key key,
                       const char *null)
{
    int64_t value;
    if (!fm_telemetry_number(&value, event, key)) {
        fm_buf_text(out, null);
        return;
    }
    char digits[24], *end = digits + sizeof digits, *at = end;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do
        *--at = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0)
        *--at = '-';
    fm_buf_add(out, at, (size_t)(end - at));
}

static void add_metadata(fm_buf *out, const char *metadata, bool indent)
{
    fm_json_document document = {0};
    if (indent && fm_json_parse(&document, metadata, strlen(metadata), FM_JSON_PLAIN) == 0)
        fm_json_render(out, document.values.items, 2);
    else
        fm_buf_text(out, metadata);
    fm_json_document_free(&document);
}

static void add_value(fm_buf *out, const fm_telemetry_event *event, fm_telemetry_key key)
{
    if (fm_telemetry_fields[key].type != FM_TYPE_TEXT) {
        add_number(out, event, key, "null");
        return;
    }
    const char *text = fm_telemetry_text(event, key);
    if (text)
        fm_json_quote(out, text, strlen(text));
    else
        fm_buf_text(out, "null");
}

void fm_telemetry_json(fm_buf *out, const fm_telemetry_event *event, fm_telemetry_layout layout)
{
    fm_buf scratch = {0};
    fm_telemetry_event settled = fm_telemetry_settle(&scratch, event);
    bool indent = layout == FM_TELEMETRY_ITEM;
    fm_buf_text(out, indent ? "  {\n    \"" : "{\"");
    for (fm_telemetry_key i = 0; i < FM_KEYS; i++) {
        fm_telemetry_key key = layout == FM_TELEMETRY_SORTED ? sorted_keys[i] : i;
        if (key == FM_KEY_SESSION_ID && settled.schema_version == 2)
            continue;
        if (i)
            fm_buf_add(out, indent ? ",\n    \"" : ", \"", indent ? 7 : 3);
        fm_buf_add(out, fm_telemetry_fields[key].name, fm_telemetry_fields[key].length);
        fm_buf_add(out, "\": ", 3);
        if (key == FM_KEY_METADATA)
            add_metadata(out, settled.metadata, indent);
        else
            add_value(out, &settled, key);
    }
    fm_buf_text(out, indent ? "\n  }" : "}");
    out->failed |= scratch.failed;
    fm_buf_free(&scratch);
}

void fm_telemetry_csv_header(fm_buf *out, const char *line_end)
{
    for (fm_telemetry_key key = 0; key < FM_KEYS; key++)
        fm_buf_printf(out, "%s%s", fm_telemetry_fields[key].name,
                      key + 1 < FM_KEYS ? "," : line_end);
}

void fm_telemetry_csv(fm_buf *out, const fm_telemetry_event *event, const char *line_end)
{
    fm_buf scratch = {0};
    fm_telemetry_event settled = fm_telemetry_settle(&scratch, event);
    for (fm_telemetry_key key = 0; key < FM_KEYS; key++) {
        if (key == FM_KEY_METADATA || fm_telemetry_fields[key].type == FM_TYPE_TEXT)
            fm_csv_put(out, fm_telemetry_text(&settled, key));
        else
            add_number(out, &settled, key, "");
        fm_buf_text(out, key + 1 < FM_KEYS ? "," : line_end);
    }
    out->failed |= scratch.failed;
    fm_buf_free(&scratch);
}
