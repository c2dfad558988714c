#include "formats/capture_schema.h"

#include <limits.h>

typedef enum field_type {
    END,
    FLAG,   /* bool */
    BITS,   /* uint32_t */
    CHOICE, /* an enumeration whose last value is `detail` */
    INT,    /* int, at least FM_UNKNOWN */
    AMOUNT, /* int64_t: a size, time or count, at least FM_UNKNOWN */
    DATE,   /* int64_t */
    TEXT,   /* may be NULL */
    NAME,   /* never NULL */
    INDEX,  /* uint32_t: an entry of table `detail`, or FM_NONE */
} field_type;

typedef struct field {
    field_type type;
    size_t offset;
    unsigned detail;
} field;

#define FIELD(owner, type, member, detail) {type, offsetof(owner, member), detail}
#define PIN(n)                                                                                     \
    FIELD(fm_cache_state, INDEX, pins[n].stack, FM_RECORD_STACK),                                  \
        FIELD(fm_cache_state, AMOUNT, pins[n].bytes, 0)
_Static_assert(FM_PINS == 8, "a cache state's record lists each pin");

/* A later version may append fields: a reader leaves missing ones blank and skips extra ones. */
static const field *const fields[FM_RECORD_TABLES] = {
    [FM_RECORD_SESSION] =
        (const field[]){
            FIELD(fm_session, NAME, id, 0),
            FIELD(fm_session, TEXT, job_id, 0),
            FIELD(fm_session, TEXT, host, 0),
            FIELD(fm_session, TEXT, command, 0),
            FIELD(fm_session, TEXT, directory, 0),
            FIELD(fm_session, INT, pid, 0),
            FIELD(fm_session, DATE, start_unix_ns, 0),
            FIELD(fm_session, AMOUNT, interval, 0),
            FIELD(fm_session, INT, world_size, 0),
            FIELD(fm_session, INT, first_rank, 0),
            {END, 0, 0},
        },
    [FM_RECORD_PROGRESS] =
        (const field[]){
            FIELD(fm_session, CHOICE, status, FM_INCOMPLETE),
            FIELD(fm_session, INT, exit_code, 0),
            FIELD(fm_session, INT, signal, 0),
            FIELD(fm_session, AMOUNT, process_count, 0),
            FIELD(fm_session, AMOUNT, most_processes, 0),
            {END, 0, 0},
        },
    [FM_RECORD_SPACE] =
        (const field[]){
            FIELD(fm_space, CHOICE, kind, FM_SPACE_SHM),
            FIELD(fm_space, BITS, flags, 0),
            FIELD(fm_space, NAME, name, 0),
            FIELD(fm_space, TEXT, uuid, 0),
            FIELD(fm_space, TEXT, product, 0),
            FIELD(fm_space, AMOUNT, limit, 0),
            {END, 0, 0},
        },
    [FM_RECORD_PROCESS] =
        (const field[]){
            FIELD(fm_process, INT, pid, 0),
            FIELD(fm_process, INT, parent_pid, 0),
            FIELD(fm_process, INT, rank, 0),
            FIELD(fm_process, FLAG, forked, 0),
            FIELD(fm_process, TEXT, command, 0),
            FIELD(fm_process, AMOUNT, start, 0),
            FIELD(fm_process, AMOUNT, end, 0),
            FIELD(fm_process, AMOUNT, done, 0),
            FIELD(fm_process, AMOUNT, copied, 0),
            FIELD(fm_process, AMOUNT, slept, 0),
            FIELD(fm_process, AMOUNT, resident, 0),
            {END, 0, 0},
        },
    [FM_RECORD_SHARE] =
        (const field[]){
            FIELD(fm_share, INDEX, process, FM_RECORD_PROCESS),
            FIELD(fm_share, INDEX, space, FM_RECORD_SPACE),
            {END, 0, 0},
        },
    [FM_RECORD_FRAME] =
        (const field[]){
            FIELD(fm_frame, CHOICE, kind, FM_FRAME_NATIVE),
            FIELD(fm_frame, INT, line, 0),
            FIELD(fm_frame, NAME, file, 0),
            FIELD(fm_frame, TEXT, function, 0),
            FIELD(fm_frame, TEXT, source, 0),
            {END, 0, 0},
        },
    [FM_RECORD_STACK] =
        (const field[]){
            FIELD(fm_stack, INDEX, frame, FM_RECORD_FRAME),
            FIELD(fm_stack, INDEX, caller, FM_RECORD_STACK),
            {END, 0, 0},
        },
    [FM_RECORD_SITE] =
        (const field[]){
            FIELD(fm_site, INDEX, space, FM_RECORD_SPACE),
            FIELD(fm_site, INDEX, stack, FM_RECORD_STACK),
            FIELD(fm_site, BITS, flags, 0),
            FIELD(fm_site, INT, rank, 0),
            {END, 0, 0},
        },
    [FM_RECORD_EVENT] =
        (const field[]){
            FIELD(fm_event, CHOICE, kind, FM_EVENT_SPIKE),
            FIELD(fm_event, BITS, flags, 0),
            FIELD(fm_event, INDEX, space, FM_RECORD_SPACE),
            FIELD(fm_event, INDEX, process, FM_RECORD_PROCESS),
            FIELD(fm_event, INDEX, stack, FM_RECORD_STACK),
            FIELD(fm_event, AMOUNT, time, 0),
            FIELD(fm_event, AMOUNT, bytes, 0),
            FIELD(fm_event, AMOUNT, count, 0),
            FIELD(fm_event, AMOUNT, levels[FM_ALLOCATED], 0),
            FIELD(fm_event, AMOUNT, levels[FM_RESERVED], 0),
            FIELD(fm_event, AMOUNT, levels[FM_USED], 0),
            FIELD(fm_event, AMOUNT, levels[FM_EVERYONE], 0),
            FIELD(fm_event, TEXT, text, 0),
            FIELD(fm_event, AMOUNT, duration, 0),
            {END, 0, 0},
        },
    [FM_RECORD_NOTE] =
        (const field[]){
            FIELD(fm_note, FLAG, warning, 0),
            FIELD(fm_note, NAME, text, 0),
            {END, 0, 0},
        },
    [FM_RECORD_PHASE] =
        (const field[]){
            FIELD(fm_phase, NAME, name, 0),
            FIELD(fm_phase, INDEX, parent, FM_RECORD_PHASE),
            FIELD(fm_phase, AMOUNT, count, 0),
            FIELD(fm_phase, AMOUNT, time, 0),
            FIELD(fm_phase, AMOUNT, open, 0),
            {END, 0, 0},
        },
    [FM_RECORD_PHASE_PEAK] =
        (const field[]){
            FIELD(fm_phase_peak, INDEX, phase, FM_RECORD_PHASE),
            FIELD(fm_phase_peak, INDEX, space, FM_RECORD_SPACE),
            FIELD(fm_phase_peak, AMOUNT, levels[FM_ALLOCATED], 0),
            FIELD(fm_phase_peak, AMOUNT, levels[FM_RESERVED], 0),
            FIELD(fm_phase_peak, AMOUNT, levels[FM_USED], 0),
            {END, 0, 0},
        },
    [FM_RECORD_SPAN] =
        (const field[]){
            FIELD(fm_span, INDEX, phase, FM_RECORD_PHASE),
            FIELD(fm_span, INDEX, process, FM_RECORD_PROCESS),
            FIELD(fm_span, AMOUNT, thread, 0),
            FIELD(fm_span, AMOUNT, start, 0),
            FIELD(fm_span, AMOUNT, end, 0),
            {END, 0, 0},
        },
    [FM_RECORD_SETTING] =
        (const field[]){
            FIELD(fm_setting, NAME, name, 0),
            FIELD(fm_setting, TEXT, value, 0),
            {END, 0, 0},
        },
    [FM_RECORD_HOLDER] =
        (const field[]){
            FIELD(fm_holder, INDEX, space, FM_RECORD_SPACE),
            FIELD(fm_holder, INDEX, process, FM_RECORD_PROCESS),
            FIELD(fm_holder, INDEX, stack, FM_RECORD_STACK),
            FIELD(fm_holder, BITS, flags, 0),
            FIELD(fm_holder, AMOUNT, time, 0),
            FIELD(fm_holder, AMOUNT, bytes, 0),
            FIELD(fm_holder, AMOUNT, items, 0),
            FIELD(fm_holder, NAME, name, 0),
            FIELD(fm_holder, NAME, description, 0),
            {END, 0, 0},
        },
    [FM_RECORD_CACHE_STATE] =
        (const field[]){
            FIELD(fm_cache_state, INDEX, space, FM_RECORD_SPACE),
            FIELD(fm_cache_state, INDEX, process, FM_RECORD_PROCESS),
            FIELD(fm_cache_state, AMOUNT, time, 0),
            FIELD(fm_cache_state, AMOUNT, allocated, 0),
            FIELD(fm_cache_state, AMOUNT, reserved, 0),
            FIELD(fm_cache_state, AMOUNT, stranded, 0),
            FIELD(fm_cache_state, AMOUNT, largest_free, 0),
            FIELD(fm_cache_state, AMOUNT, cap, 0),
            PIN(0),
            PIN(1),
            PIN(2),
            PIN(3),
            PIN(4),
            PIN(5),
            PIN(6),
            PIN(7),
            {END, 0, 0},
        },
};

/* Each table: its record type, its array in the session, its limit and a blank entry. */
#define TABLES(X)                                                                                  \
    X(FM_RECORD_SPACE, spaces, FM_CAPTURE_SPACES, fm_space_blank())                                \
    X(FM_RECORD_PROCESS, processes, FM_CAPTURE_PROCESSES, fm_process_blank())                      \
    X(FM_RECORD_SHARE, shares, FM_CAPTURE_SHARES, fm_share_blank())                                \
    X(FM_RECORD_FRAME, stacks.frames, FM_CAPTURE_FRAMES, (fm_frame){.line = FM_UNKNOWN})           \
    X(FM_RECORD_STACK, stacks.nodes, FM_CAPTURE_STACKS, (fm_stack){FM_NONE, FM_NONE})              \
    X(FM_RECORD_SITE, sites, FM_CAPTURE_SITES, fm_site_blank())                                    \
    X(FM_RECORD_EVENT, events, FM_CAPTURE_EVENTS, fm_event_blank(FM_EVENT_LOST))                   \
    X(FM_RECORD_PHASE, phases, FM_CAPTURE_PHASES,                                                  \
      (fm_phase){"?", FM_NONE, FM_UNKNOWN, FM_UNKNOWN, 0})                                         \
    X(FM_RECORD_PHASE_PEAK, phase_peaks, FM_CAPTURE_PHASE_PEAKS,                                   \
      fm_phase_peak_blank(FM_NONE, FM_NONE))                                                       \
    X(FM_RECORD_SPAN, spans, FM_CAPTURE_SPANS,                                                     \
      (fm_span){FM_NONE, FM_NONE, 0, FM_UNKNOWN, FM_UNKNOWN})                                      \
    X(FM_RECORD_SETTING, settings, FM_CAPTURE_SETTINGS, (fm_setting){0})                           \
    X(FM_RECORD_HOLDER, holders, FM_CAPTURE_HOLDERS, (fm_holder){0})                               \
    X(FM_RECORD_CACHE_STATE, cache_states, FM_CAPTURE_CACHE_STATES,                                \
      (fm_cache_state){                                                                            \
          FM_NONE, FM_NONE, 0, FM_UNKNOWN, FM_UNKNOWN, FM_UNKNOWN, FM_UNKNOWN, FM_UNKNOWN, {{0}}}) \
    X(FM_RECORD_NOTE, notes, FM_NOTES_MAX, (fm_note){.text = ""})

size_t fm_schema_count(const fm_session *session, fm_record_type table)
{
#define COUNT(type, array, ...)                                                                    \
    if (table == (type))                                                                           \
        return session->array.count;
    TABLES(COUNT)
    return 1;
}

static char *entry_of(const fm_session *session, fm_record_type table, size_t index)
{
#define ENTRY(type, array, ...)                                                                    \
    if (table == (type))                                                                           \
        return (char *)&session->array.items[index];
    TABLES(ENTRY)
    return (char *)session;
}

int fm_schema_ensure(fm_session *session, fm_record_type table, uint64_t index)
{
    if (index < fm_schema_count(session, table))
        return 0;
#define ENSURE(type, array, limit, ...)                                                            \
    while (table == (type) && index < (limit) && session->array.count <= index)                    \
        FM_TRY(FM_PUSH(&session->array, __VA_ARGS__));
    TABLES(ENSURE)
    return index < fm_schema_count(session, table) ? 0 : FM_EINPUT;
}

fm_gauge *fm_schema_gauge(const fm_session *session, uint32_t key)
{
    uint32_t index = key >> 3, level = key & 3;
    return key & 4 ? &session->shares.items[index].levels[level]
                   : &session->spaces.items[index].levels[level];
}

void fm_schema_put(fm_buf *out, const fm_session *session, fm_record_type table, uint32_t index)
{
    const char *entry = entry_of(session, table, index);
    fm_wire_put(out, index);
    for (const field *f = fields[table]; f->type != END; f++) {
        const void *member = entry + f->offset;
        if (f->type == FLAG) {
            fm_wire_put(out, *(const bool *)member);
        } else if (f->type == BITS || f->type == CHOICE) {
            fm_wire_put(out, *(const uint32_t *)member);
        } else if (f->type == INDEX) {
            fm_wire_put(out, (uint32_t)(*(const uint32_t *)member + 1));
        } else if (f->type == TEXT || f->type == NAME) {
            const char *text = *(const char *const *)member;
            fm_wire_put(out, text ? strlen(text) + 1 : 0);
            fm_buf_text(out, text ? text : "");
        } else {
            int64_t value = f->type == INT ? *(const int *)member : *(const int64_t *)member;
            fm_wire_put(out, (uint64_t)FM_MAX(value, FM_UNKNOWN) + 1);
        }
    }
}

void fm_schema_put_peak(fm_buf *out, const fm_session *session, uint32_t key)
{
    const fm_gauge *gauge = fm_schema_gauge(session, key);
    fm_wire_put(out, key);
    fm_wire_put_bytes(out, gauge->peak);
    fm_wire_put(out, (uint64_t)FM_MAX(gauge->peak_time, 0) / 1000);
}

typedef union value {
    bool flag;
    uint32_t bits;
    int small;
    int64_t large;
    const char *text;
} value;

/* Reads one field into `out`, and returns its size in the entry. */
static int get_field(value *out, fm_session *session, const field *f, fm_wire *in)
{
    uint64_t coded = fm_wire_get(in);
    switch (f->type) {
    case FLAG:
        out->flag = coded;
        return sizeof out->flag;
    case BITS:
    case CHOICE:
        out->bits = (uint32_t)coded;
        return f->type == CHOICE && coded > f->detail ? FM_EINPUT : (int)sizeof out->bits;
    case INDEX:
        if (coded)
            FM_TRY(fm_schema_ensure(session, f->detail, coded - 1));
        out->bits = (uint32_t)(coded - 1);
        return sizeof out->bits;
    case INT:
        out->small = (int)(coded - 1);
        return coded > INT_MAX ? FM_EINPUT : (int)sizeof out->small;
    case TEXT:
    case NAME:
        out->text = NULL;
        if (coded) {
            fm_wire text = fm_wire_take(in, coded - 1);
            FM_TRY(fm_pool_keep_sized(&out->text, &session->pool, (const char *)text.next,
                                      fm_wire_left(&text)));
        }
        return !coded && f->type == NAME ? FM_EINPUT : (int)sizeof out->text;
    default:
        out->large = (int64_t)(coded - 1);
        uint64_t most = f->type == DATE ? INT64_MAX - FM_CAPTURE_TIME_MAX : FM_BYTES_MAX + 1;
        return coded > most ? FM_EINPUT : (int)sizeof out->large;
    }
}

int fm_schema_get(fm_session *session, fm_record_type table, fm_wire *record)
{
    uint64_t index = fm_wire_get(record);
    value values[24] = {0};
    int sizes[FM_COUNT(values)];
    size_t count = 0;
    for (; fields[table][count].type != END && fm_wire_left(record); count++) {
        sizes[count] = get_field(&values[count], session, &fields[table][count], record);
        FM_TRY(sizes[count]);
    }
    /* A frame needs its file, and a stack or phase inside itself would never end. */
    if (record->bad || (table == FM_RECORD_FRAME && count < 3) ||
        ((table == FM_RECORD_STACK || table == FM_RECORD_PHASE) && count > 1 &&
         values[1].bits != FM_NONE && values[1].bits >= index))
        return FM_EINPUT;
    FM_TRY(fm_schema_ensure(session, table, index));
    char *entry = entry_of(session, table, index);
    for (size_t i = 0; i < count; i++)
        memcpy(entry + fields[table][i].offset, &values[i], (size_t)sizes[i]);
    return 0;
}
