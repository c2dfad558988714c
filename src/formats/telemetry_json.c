/* Events in JSON: an array, one a line, or an object that holds an array of them. Only one event is
 * in memory at a time. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/number.h"
#include "formats/telemetry_source.h"

enum {
    END = 256,           /* what peek() gives after the last byte */
    FAULTS_FREE = 20000, /* before a file counts as wreckage; each good event allows 100 more */
};

typedef FM_VEC(double) numbers;

typedef struct scanner {
    fm_telemetry_source *source;
    fm_buf window;
    size_t at;
    int64_t line;
    bool ended;
    fm_json_document document;
    int64_t faults;
    numbers times, sizes; /* a track or monitor file's own samples */
    double last_number;   /* of the values that are not events */
    int64_t others;
    bool sizes_in_bytes; /* JAX's; TensorFlow's are megabytes */
} scanner;

/* Drops what has been used, and at least doubles the rest, so that parsing again stays linear. */
static int refill(scanner *s)
{
    size_t rest = s->window.size - s->at;
    if (s->at)
        memmove(s->window.data, s->window.data + s->at, rest);
    s->window.size = rest;
    s->at = 0;
    while (!s->ended && s->window.size <= 2 * rest) {
        fm_slice chunk;
        int rc = fm_input_chunk(&chunk, s->source->input);
        FM_TRY(rc);
        s->ended = rc == 0;
        fm_buf_add(&s->window, chunk.data, rc ? chunk.size : 0);
        FM_TRY(fm_buf_status(&s->window));
    }
    return 0;
}

static void advance(scanner *s)
{
    s->line += s->window.data[s->at++] == '\n';
}

static int next_byte(scanner *s)
{
    if (s->at == s->window.size)
        FM_TRY(refill(s));
    return s->at == s->window.size ? END : (uint8_t)s->window.data[s->at];
}

/* The next byte that is not white space, END, or an error. */
static int peek(scanner *s)
{
    int c;
    while ((c = next_byte(s)) == ' ' || c == '\n' || c == '\r' || c == '\t')
        advance(s);
    return c;
}

static int fatal(const scanner *s, const char *cause)
{
    return fm_fail(FM_EINPUT, "%s, line %" PRId64 ": %s", s->source->path, s->line, cause);
}

/* Parses the next value without taking it: 1, 0 if it is malformed, or an error. */
static int parse(scanner *s)
{
    fm_json_document *document = &s->document;
    for (;;) {
        size_t size = s->window.size - s->at;
        int rc = fm_json_parse(document, s->window.data + s->at, size, FM_JSON_PLAIN);
        if (!s->ended && (document->cut || (rc == 0 && document->used == size))) {
            FM_TRY(refill(s));
            continue;
        }
        if (rc != FM_EINPUT)
            return rc < 0 ? rc : 1;
        if (document->excessive)
            return fatal(s, fm_error_message());
        return ++s->faults > FAULTS_FREE + 100 * s->source->rows
                   ? fatal(s, "too much is damaged to go on")
                   : 0;
    }
}

static void take(scanner *s)
{
    s->at += s->document.used;
    s->line += (int64_t)s->document.lines;
}

static const char *events_key(const scanner *s)
{
    return s->source->visitor->events_key ? s->source->visitor->events_key : "events";
}

static bool names_events(const scanner *s, const fm_json_value *key)
{
    return fm_json_is(key, events_key(s)) ||
           (s->source->visitor->profiles &&
            (fm_json_is(key, "snapshots") || fm_json_is(key, "results")));
}

/* Moves to the next event, or to the next line where each line is one. */
static int resynchronise(scanner *s, bool lines)
{
    for (int c = 0; !(lines && c == '\n');) {
        advance(s);
        while ((c = next_byte(s)) == '{') {
            int rc = parse(s);
            FM_TRY(rc);
            if (!rc || fm_json_member(s->document.values.items, events_key(s)))
                break;
            fm_telemetry_record record;
            fm_telemetry_gather(&record, &s->source->decoder, s->document.values.items);
            if (fm_telemetry_resembles(&record))
                return 0;
            take(s);
        }
        if (c < 0 || c == END)
            return FM_MIN(c, 0);
    }
    return 0;
}

static int pass_damage(scanner *s, bool lines)
{
    fm_telemetry_source *source = s->source;
    int64_t line = s->line + (lines ? 0 : (int64_t)s->document.lines);
    if (!source->visitor->strict) {
        FM_TRY(fm_source_reject(source, line));
        return resynchronise(s, lines);
    }
    int rc = fm_source_reject(source, line), c = '\n';
    while (lines && (c = next_byte(s)) >= 0 && c != END && c != '\n')
        advance(s);
    if (c != END)
        return rc;
    fm_input_skip(source->input, line, "the last line is cut short");
    return 0;
}

/* A profiled call has a snapshot of its start, its peak and its end. */
static int read_call(scanner *s)
{
    static const char *const keys[] = {"memory_before", "memory_peak", "memory_after"};
    for (size_t i = 0; i < FM_COUNT(keys); i++) {
        const fm_json_value *snapshot = fm_json_member(s->document.values.items, keys[i]);
        fm_telemetry_record record;
        if (!snapshot)
            continue;
        fm_telemetry_gather(&record, &s->source->decoder, snapshot);
        FM_TRY(fm_source_record(s->source, &record, s->line));
    }
    return 0;
}

static int read_event(scanner *s, bool in_array)
{
    int rc = parse(s);
    if (rc <= 0)
        return rc < 0 ? rc : pass_damage(s, !in_array && s->source->lines);
    fm_telemetry_record record;
    fm_telemetry_gather(&record, &s->source->decoder, s->document.values.items);
    s->source->lines |= !in_array && !s->document.lines && fm_telemetry_resembles(&record);
    bool call = s->source->visitor->profiles && !fm_telemetry_resembles(&record) &&
                fm_json_member(record.object, "memory_peak");
    rc = call ? read_call(s) : fm_source_record(s->source, &record, s->line);
    take(s);
    return rc;
}

static int expected(scanner *s, const char *what, int found)
{
    if (found == END)
        fm_error_set(0, "the JSON is cut short");
    else
        fm_error_set(0, "bad JSON: expected %s", what);
    return s->faults++ && found == END && !s->source->visitor->strict
               ? 0
               : fm_source_reject(s->source, s->line);
}

/* Keeps the next value in `into` as a number, or drops it if that is NULL. */
static int read_other(scanner *s, numbers *into)
{
    int rc = parse(s);
    if (rc <= 0)
        return rc < 0 ? rc : pass_damage(s, false);
    double number;
    if (!fm_json_to_real(&number, s->document.values.items))
        number = NAN;
    s->last_number = number;
    s->others++;
    take(s);
    return into ? FM_PUSH(into, number) : 0;
}

/* Reads an array of events, or of other values. It gives up on those at the first damage. */
static int read_array(scanner *s, bool events, numbers *into)
{
    advance(s);
    int64_t faults = s->faults;
    for (bool separated = true, first = true; events || s->faults == faults; first = false) {
        int c = peek(s);
        FM_TRY(c);
        if (c == END)
            return expected(s, "']'", c);
        if (s->source->visitor->strict && !first && separated == (c == ',' || c == ']'))
            return expected(s, separated ? "a value" : "',' or ']'", c);
        separated = c == ',';
        if (c == ',' || c == ']')
            advance(s);
        else
            FM_TRY(events ? read_event(s, true) : read_other(s, into));
        if (c == ']')
            break;
    }
    return 0;
}

/* Reads the member whose key has just been parsed. */
static int read_member(scanner *s, bool *found)
{
    const fm_json_value *key = s->document.values.items;
    bool events = names_events(s, key), alerts = fm_json_is(key, "alerts");
    numbers *into = fm_json_is(key, "timestamps")     ? &s->times
                    : fm_json_is(key, "memory_usage") ? &s->sizes
                                                      : NULL;
    bool peak = fm_json_is(key, "peak_memory"), mean = fm_json_is(key, "average_memory");
    bool duration = fm_json_is(key, "duration");
    s->sizes_in_bytes |=
        fm_json_is(key, "memory_source") || fm_json_is(key, "device_memory_available");
    take(s);
    int c = peek(s);
    if (c != ':')
        return c < 0 ? c : expected(s, "':'", c);
    advance(s);
    FM_TRY(c = peek(s));
    if (c == END)
        return expected(s, "a value", c);
    s->sizes_in_bytes |= alerts && c != '[';
    *found |= events && c == '[';
    s->source->telemetry |= c == '[' && (events || into == &s->sizes);
    s->others = 0;
    s->last_number = NAN;
    FM_TRY(c == '[' ? read_array(s, events, into) : read_other(s, NULL));
    bool number = c != '[' && s->last_number >= 0 && s->last_number < 1e15;
    fm_telemetry_stated *stated = &s->source->catalog->stated;
    if (number && (peak || mean || duration))
        *(peak ? &stated->peak_mb : mean ? &stated->mean_mb : &stated->seconds) = s->last_number;
    if (alerts && (number || c == '[')) {
        stated->alerts = number ? (int64_t)s->last_number : s->others;
        stated->has_alerts = true;
    }
    return 0;
}

static int pass_samples(scanner *s)
{
    if (s->times.count != s->sizes.count)
        return fatal(s, "timestamps and memory_usage differ in length");
    for (size_t i = 0; i < s->sizes.count; i++) {
        fm_telemetry_row row;
        double bytes = s->sizes.items[i] * (double)(s->sizes_in_bytes ? 1 : FM_MIB);
        if (!fm_source_sample(&row, s->times.items[i], bytes))
            return fatal(s, "timestamps and memory_usage must hold numbers that are not negative");
        row.event.device_id = FM_DEVICE_UNSTATED;
        row.event.collector = s->sizes_in_bytes ? "stormlog.jax.memory_tracker"
                                                : "stormlog.tensorflow.memory_tracker";
        FM_TRY(fm_source_event(s->source, &row));
    }
    return 0;
}

/* After damage it leaves the rest to the caller, which picks the events out of it. */
static int read_wrapper(scanner *s)
{
    bool found = false;
    advance(s);
    for (int64_t faults = s->faults; s->faults == faults;) {
        int c = peek(s), rc = c == '"' ? parse(s) : 0;
        FM_TRY(FM_MIN(c, rc));
        if (c == ',' || c == '}')
            advance(s);
        else
            FM_TRY(rc ? read_member(s, &found) : expected(s, "a key", c));
        if (c == '}')
            break;
    }
    if (!found && s->source->visitor->events_key)
        return fm_fail(FM_EINPUT, "%s has no array called \"%s\"", s->source->path, events_key(s));
    if (!s->sizes.count || s->faults)
        return 0;
    FM_TRY(s->source->rows ? 0 : pass_samples(s));
    /* Its samples are only the last ones, and may also miss a peak between two of them. */
    fm_telemetry_catalog *catalog = s->source->catalog;
    if (!s->sizes_in_bytes && catalog->entries.count == 1 && catalog->stated.peak_mb > 0)
        catalog->entries.items[0].peak = fm_number_bytes(catalog->stated.peak_mb, FM_MIB);
    return 0;
}

/* Judges by the keys in its first bytes whether the object is an event, or holds some. */
static int is_wrapper(scanner *s)
{
    while (!s->ended && s->window.size - s->at < FM_INPUT_HEAD)
        FM_TRY(refill(s));
    size_t size = FM_MIN(s->window.size - s->at, FM_INPUT_HEAD);
    int rc = fm_json_parse(&s->document, s->window.data + s->at, size, FM_JSON_PLAIN);
    if (rc == FM_ENOMEM)
        return rc;
    const fm_json_value *values = s->document.values.items;
    bool holder = s->source->visitor->events_key || (s->document.cut && size == FM_INPUT_HEAD);
    for (size_t i = 1; i < s->document.values.count; i += 1 + values[i + 1].span) {
        if (fm_json_is(&values[i], "timestamp_ns") || fm_json_is(&values[i], "timestamp") ||
            fm_json_is(&values[i], "event_type"))
            holder = false;
        if (i + 1 == s->document.values.count)
            break;
        if (values[i + 1].kind == FM_JSON_ARRAY &&
            (names_events(s, &values[i]) || fm_json_is(&values[i], "memory_usage")))
            return 1;
        if (!values[i + 1].span)
            break;
    }
    return holder;
}

static int read_all(scanner *s)
{
    fm_telemetry_source *source = s->source;
    for (int c; (c = peek(s)) != END;) {
        FM_TRY(c);
        bool holder = c == '[' ? !source->lines || (!source->rows && !s->faults)
                               : c == '{' && !source->lines && !s->faults;
        int wrapper = holder && c == '{' ? is_wrapper(s) : 0;
        FM_TRY(wrapper);
        if (wrapper) {
            FM_TRY(read_wrapper(s));
        } else if (holder && c == '[') {
            source->telemetry |= source->visitor->strict && !source->unit;
            FM_TRY(read_array(s, true, NULL));
        } else if (s->faults && !source->lines && c != '{') {
            FM_TRY(resynchronise(s, false)); /* the rest of something already reported */
        } else if (c == ',' && !source->visitor->strict) {
            advance(s);
        } else {
            FM_TRY(read_event(s, false));
        }
    }
    return 0;
}

int fm_source_json(fm_telemetry_source *source)
{
    scanner s = {.source = source, .line = 1};
    int rc = read_all(&s);
    /* With no event to judge by, damage is the likelier cause. */
    source->telemetry |= s.faults && !source->unit;
    fm_buf_free(&s.window);
    fm_json_document_free(&s.document);
    FM_RELEASE(&s.times);
    FM_RELEASE(&s.sizes);
    return rc;
}
