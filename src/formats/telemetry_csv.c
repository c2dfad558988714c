/* Events in CSV, with metadata as JSON or as Python prints a dict. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "formats/csv.h"
#include "formats/telemetry_source.h"

/* A timestamp_ns with this many digits left is good to a millisecond. */
#define TIME_DIGITS 13

typedef struct table {
    fm_telemetry_source *source;
    fm_csv csv;
    int columns[FM_ALL_KEYS];
    fm_json_value values[FM_ALL_KEYS];
    char numbers[FM_ALL_KEYS][48];
    fm_json_document metadata;
    size_t time_digits; /* the most in a timestamp that has an exponent */
    bool warned_rounding, warned_metadata;
} table;

bool fm_source_is_csv(fm_slice head, bool profiles)
{
    size_t start = strspn(head.data, " \t\r\n");
    return start < head.size && head.data[start] != '{' && head.data[start] != '[' &&
           !fm_slice_has(head, "\"timestamp_ns\":") && !fm_slice_has(head, "\"timestamp\":") &&
           fm_csv_head_has(head, "timestamp") &&
           (fm_csv_head_has(head, "allocator_allocated_bytes") ||
            fm_csv_head_has(head, "memory_allocated") || fm_csv_head_has(head, "memory_mb") ||
            (profiles && fm_csv_head_has(head, "allocated_memory") &&
             fm_csv_head_has(head, "operation")));
}

static int warn_once(table *t, bool *warned, const char *key, const char *text)
{
    if (*warned)
        return 0;
    *warned = true;
    fm_error_set(0, "%s, line %" PRId64 ": %s %s", t->source->path, t->csv.line, key, text);
    return fm_job_warn(&t->source->catalog->remarks, fm_error_message());
}

static size_t mantissa_digits(const char *cell)
{
    size_t digits = 0;
    for (; *cell && (*cell | 32) != 'e'; cell++)
        digits += *cell >= '0' && *cell <= '9';
    return digits;
}

static int check_rounding(table *t, fm_telemetry_key key, const char *cell, long double value)
{
    size_t digits = mantissa_digits(cell);
    if (key == FM_KEY_TIMESTAMP_NS || key == FM_OLD_TIMESTAMP) {
        /* One round time among exact ones has just lost its trailing zeros. */
        t->time_digits = FM_MAX(t->time_digits, digits);
        if (t->time_digits >= TIME_DIGITS)
            return 0;
        return fm_fail(FM_EINPUT,
                       "%s, line %" PRId64
                       ": the time %.40s has lost digits, as when a spreadsheet "
                       "saves the file. Use the original, or import that column as text",
                       t->source->path, t->csv.line, cell);
    }
    if (fm_telemetry_fields[key].type != FM_TYPE_SIZE || value < powl(10, (long double)digits))
        return 0;
    return warn_once(t, &t->warned_rounding, fm_telemetry_fields[key].name,
                     "has an exponent, so sizes may have been rounded by a spreadsheet.");
}

/* Respells a number that is not plain digits as JSON would have it. */
static int tidy_number(const char **cell, table *t, fm_telemetry_key key)
{
    const char *digits = *cell + (**cell == '-');
    if (!digits[strspn(digits, "0123456789")])
        return 0;
    bool whole = key != FM_OLD_TIMESTAMP && key != FM_OLD_MB;
    fm_number number;
    int rc = fm_csv_number(&number, &t->csv, t->columns[key], whole);
    if (rc <= 0 || *number.rest || !(fabsl(number.value) < 1e19L))
        return FM_MIN(rc, 0);
    if (number.scientific)
        FM_TRY(check_rounding(t, key, *cell, number.value));
    bool exact = whole && (number.scientific || number.value == floorl(number.value));
    snprintf(t->numbers[key], sizeof t->numbers[key], exact ? "%.0Lf" : "%.0Lfe-9",
             exact ? number.value : number.value * 1e9L);
    if (exact || !whole)
        *cell = t->numbers[key];
    return 0;
}

static int read_metadata(fm_telemetry_record *record, table *t, const char *cell)
{
    int rc = fm_json_parse_all(&t->metadata, cell, strlen(cell), FM_JSON_PYTHON);
    if (rc == 0)
        record->values[FM_KEY_METADATA] = t->metadata.values.items;
    if (rc != FM_EINPUT)
        return rc;
    if (t->source->visitor->strict || t->metadata.excessive)
        return fm_fail(FM_EINPUT, "%s, line %" PRId64 ": in the metadata, %s", t->source->path,
                       t->csv.line, fm_error_message());
    return warn_once(t, &t->warned_metadata, "metadata",
                     "is neither JSON nor a Python dict; such rows were read without it.");
}

/* What R, pandas, spreadsheets and databases write for a number that is missing. */
static bool is_missing(const char *cell)
{
    static const char *const words[] = {"NA", "<NA>", "N/A", "#N/A", "None", "null", "\\N"};
    for (size_t i = 0; i < FM_COUNT(words) && *cell != '-' && !isdigit((unsigned char)*cell); i++)
        if (strcasecmp(cell, words[i]) == 0)
            return true;
    return false;
}

static int read_row(table *t)
{
    /* Files that were joined with cat repeat their header. */
    if (strcmp(fm_csv_cell(&t->csv, t->columns[FM_KEY_TIMESTAMP_NS]), "timestamp_ns") == 0)
        return 0;
    fm_telemetry_record record = {0};
    for (fm_telemetry_key key = 0; key < FM_ALL_KEYS; key++) {
        const char *cell = fm_csv_cell(&t->csv, t->columns[key]);
        bool worded = fm_telemetry_fields[key].type == FM_TYPE_TEXT && key != FM_KEY_JOB_ID;
        if (!*cell || (!worded && !t->source->visitor->strict && is_missing(cell)))
            continue;
        if (key == FM_KEY_METADATA) {
            FM_TRY(read_metadata(&record, t, cell));
            continue;
        }
        if (fm_telemetry_fields[key].type == FM_TYPE_TEXT)
            cell += *cell == '\'' && fm_csv_guarded(cell);
        else if (key != FM_OLD_DEVICE && key != FM_OLD_BACKEND)
            FM_TRY(tidy_number(&cell, t, key));
        t->values[key] = (fm_json_value){cell, (uint32_t)strlen(cell), 1, FM_JSON_STRING, false};
        record.values[key] = &t->values[key];
    }
    return fm_source_record(t->source, &record, t->csv.line);
}

static int read_table(table *t, const char *time_key)
{
    FM_TRY(fm_csv_header(&t->csv, time_key));
    t->source->telemetry = true;
    for (fm_telemetry_key key = 0; key < FM_ALL_KEYS; key++)
        t->columns[key] = fm_csv_column(&t->csv, fm_telemetry_fields[key].name);
    int rc;
    while ((rc = fm_csv_next(&t->csv)) > 0)
        FM_TRY(read_row(t));
    const char *skipped = fm_input_first_warning(t->source->input);
    return rc == 0 && skipped && t->source->visitor->strict
               ? fm_fail(FM_EINPUT, "%.*s", (int)strcspn(skipped, ";"), skipped)
               : rc;
}

int fm_source_csv(fm_telemetry_source *source)
{
    bool legacy = !fm_csv_head_has(fm_input_head(source->input), "timestamp_ns");
    table t = {.source = source, .csv = fm_csv_start(source->input)};
    int rc = read_table(&t, legacy ? "timestamp" : "timestamp_ns");
    fm_csv_free(&t.csv);
    fm_json_document_free(&t.metadata);
    return rc;
}
