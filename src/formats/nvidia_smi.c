/* Logs of `nvidia-smi --query-gpu=... --format=csv`. The first rows are held back until they have
 * shown what the file leaves unsaid; the rest stream. */
#include "formats/nvidia_smi.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "formats/dates.h"
#include "formats/nvidia_smi_hosts.h"
#include "formats/readers.h"

enum {
    HELD_ROWS = 4096,
    TIME_LIMIT = 96, /* the length of a date and a time */
};

/* Times from the first row's are kept within this, so that any two can be subtracted. */
#define FURTHEST ((int64_t)1 << 59)

typedef fm_smi_row row;

typedef struct reader {
    fm_session *session;
    fm_csv csv;
    fm_smi_shape shape;
    fm_smi_columns columns;
    fm_dates dates;
    FM_VEC(row) held, sample; /* the first rows, and the first host's among them */
    const char *label;        /* that was before the current row, or NULL */
    bool after_header;
    bool settled;
    int source[FM_SMI_SIZES]; /* of a row's sizes, which is used, total and free; or -1 */
    int64_t rows;
    size_t last_size; /* the length of the last cell of the row before */
    fm_smi_hosts hosts;
} reader;

static int next_row(reader *state)
{
    int rc = fm_csv_next(&state->csv);
    size_t size = rc > 0 ? fm_smi_label_size(state->csv.cells.items[0]) : 0;
    state->label = NULL;
    if (!size)
        return rc;
    char *label = state->csv.cells.items[0], task[16];
    state->csv.cells.items[0] += size + strspn(label + size, " ");
    label[size - strlen(": ")] = 0;
    snprintf(task, sizeof task, "task %.9s", label);
    FM_TRY(fm_pool_keep(&state->label, &state->session->pool,
                        fm_known(fm_text_number(label)) ? task : label));
    return rc;
}

/* Returns 0 for a cell that is neither a size nor a word for unknown, such as "[N/A]". */
static int read_size(int64_t *out, reader *state, fm_smi_field field)
{
    int column = state->columns.at[field];
    const char *cell = fm_csv_cell(&state->csv, column);
    int64_t unit = state->columns.units[field];
    fm_number number;
    int rc = fm_csv_number(&number, &state->csv, column, unit <= FM_MIB);
    *out = FM_UNKNOWN;
    if (rc <= 0)
        return rc < 0 ? rc : !cell[0] || cell[0] == '[' || strcasestr(cell, "N/A") != NULL;
    unit = *number.rest ? fm_number_unit(&number.rest) : unit;
    *out = fm_number_bytes(number.value, unit);
    return unit && !*number.rest && fm_known(*out);
}

static int keep_cell(const char **out, reader *state, fm_smi_field field)
{
    const char *cell = fm_csv_cell(&state->csv, state->columns.at[field]);
    return fm_pool_keep(out, &state->session->pool, cell[0] && cell[0] != '[' ? cell : NULL);
}

/* With no line ending, a bare number that is shorter than the one above may have lost digits. */
static bool is_torn(reader *state)
{
    const fm_csv *csv = &state->csv;
    int last = (int)csv->width - 1;
    size_t before = state->last_size;
    state->last_size = strlen(fm_csv_cell(csv, last));
    bool matters = false;
    for (int field = 0; field < FM_SMI_SIZES; field++)
        matters |= state->columns.at[field] == last;
    return matters && !csv->ended && state->last_size < before &&
           fm_known(fm_text_number(fm_csv_cell(csv, last)));
}

static int64_t read_time(reader *state)
{
    const int *at = state->columns.at;
    const char *text =
        fm_csv_cell(&state->csv, at[at[FM_SMI_TIME] < 0 ? FM_SMI_DATE : FM_SMI_TIME]);
    char joined[TIME_LIMIT];
    if (at[FM_SMI_DATE] >= 0 && strcspn(text, ":") <= 2 && strchr(text, ':')) {
        snprintf(joined, sizeof joined, "%.40s %.40s", fm_csv_cell(&state->csv, at[FM_SMI_DATE]),
                 text);
        text = joined;
    }
    int64_t time;
    state->dates.may_be_hourless = true;
    const char *rest = fm_dates_read(&time, &state->dates, text);
    return rest && !*rest && llabs(time) < FURTHEST ? time : INT64_MIN;
}

/* Returns 1 with a row, or 0 if it had to be skipped. */
static int read_row(row *out, reader *state)
{
    fm_csv *csv = &state->csv;
    const int *at = state->columns.at;
    const char *fault = is_torn(state) ? "it seems to be cut short" : NULL;
    fm_smi_columns ignored;
    *out = (row){.line = csv->line, .time = FM_UNKNOWN, .index = FM_UNKNOWN};
    for (int field = 0; field < FM_SMI_SIZES; field++) {
        int rc = read_size(&out->sizes[field], state, field);
        FM_TRY(rc);
        if (rc == 0 && fm_smi_header(&ignored, csv)) {
            state->after_header = true;
            return 0;
        }
        fault = rc ? fault : "a memory cell is not a size";
    }
    fm_number index;
    if (fm_number_read(&index, fm_csv_cell(csv, at[FM_SMI_INDEX])) && !*index.rest)
        out->index = fm_number_bytes(index.value, 1);
    if (at[FM_SMI_INDEX] >= 0 && !fm_known(out->index) && !state->columns.vague_index)
        fault = "its index is not a number";
    if (fault) {
        fm_input_skip(csv->input, csv->line, "%s", fault);
        return 0;
    }
    out->time = read_time(state);
    out->after_header = state->after_header;
    state->after_header = false;
    FM_TRY(keep_cell(&out->host, state, FM_SMI_HOST));
    out->host = out->host ? out->host : state->label;
    FM_TRY(keep_cell(&out->uuid, state, FM_SMI_UUID));
    FM_TRY(keep_cell(&out->bus, state, FM_SMI_BUS));
    FM_TRY(keep_cell(&out->name, state, FM_SMI_NAME));
    return 1;
}

static int64_t size_of(const reader *state, const row *it, fm_smi_field field)
{
    return state->source[field] < 0 ? FM_UNKNOWN : it->sizes[state->source[field]];
}

static int add_row(reader *state, row it)
{
    it.time = state->session->timeline == FM_TIMELINE_CLOCK ? it.time : state->rows;
    state->rows++;
    if (it.time == INT64_MIN)
        fm_input_skip(state->csv.input, it.line, "its time cannot be read");
    int64_t used = size_of(state, &it, FM_SMI_USED), total = size_of(state, &it, FM_SMI_TOTAL);
    int64_t left = size_of(state, &it, FM_SMI_FREE);
    if (state->source[FM_SMI_USED] < 0 && fm_known(left) && left <= total)
        used = total - left;
    return fm_smi_hosts_add(&state->hosts, &it, used, total);
}

static bool is_total(const reader *state, int size)
{
    FM_EACH (it, &state->sample) {
        const row *first = state->sample.items;
        if (it->index == first->index && it->name == first->name &&
            it->sizes[size] != first->sizes[size])
            return false;
        for (int other = 0; other < FM_SMI_SIZES; other++)
            if (it->sizes[other] > it->sizes[size])
                return false;
    }
    return true;
}

/* The total is steady and the largest. A log mostly starts before its job, so of the other two the
 * one that starts lower is taken for what is used. */
static int guess_sizes(reader *state)
{
    const int *at = state->columns.at;
    const int64_t *first = state->sample.items[0].sizes;
    int *source = state->source, used = -1;
    source[FM_SMI_TOTAL] = source[FM_SMI_FREE] = -1;
    for (int size = FM_SMI_SIZES; size-- > 0;) {
        if (at[size] >= 0 && at[1] >= 0 && source[FM_SMI_TOTAL] < 0 && is_total(state, size))
            source[FM_SMI_TOTAL] = size;
        else if (at[size] >= 0 && (used < 0 || first[size] <= first[used]))
            used = size;
    }
    source[FM_SMI_USED] = used = FM_MAX(used, 0);
    char total[48] = "";
    if (source[FM_SMI_TOTAL] >= 0)
        snprintf(total, sizeof total, " and column %d memory.total", at[source[FM_SMI_TOTAL]] + 1);
    return fm_session_note(state->session, true,
                           "%s has no header, so column %d is assumed to be memory.used%s. If that "
                           "is wrong, add the --query-gpu list as the first line.",
                           fm_input_name(state->csv.input), at[used] + 1, total);
}

/* Whether the rows come in bursts of `count`, as one query of that many GPUs writes them. */
static bool in_bursts(const reader *state, size_t count)
{
    const row *rows = state->sample.items;
    size_t bursts = 0, fitting = 0;
    for (size_t i = 0; i + count < state->sample.count; i += count, bursts++) {
        if (rows[i].time < 0 || rows[i + count - 1].time < 0 || rows[i + count].time < 0)
            continue;
        int64_t within = rows[i + count - 1].time - rows[i].time;
        fitting += within < (rows[i + count].time - rows[i].time) / 4;
    }
    return bursts > 1 && fitting > bursts * 9 / 10;
}

/* Whether unlike cards, by name or size, recur every `count` rows. */
static bool cards_recur(const reader *state, size_t count)
{
    const row *rows = state->sample.items;
    bool unlike = false;
    for (size_t i = 1; i < state->sample.count; i++) {
        const row *other = &rows[i < count ? 0 : i - count];
        bool same = rows[i].name == other->name &&
                    size_of(state, &rows[i], FM_SMI_TOTAL) == size_of(state, other, FM_SMI_TOTAL);
        if (!same && i >= count)
            return false;
        unlike |= !same;
    }
    return unlike && state->sample.count >= 2 * count;
}

/* A column headed only "gpu" may hold anything. It is the index if it counts round. */
static bool index_counts_round(const reader *state)
{
    const row *rows = state->sample.items;
    size_t fitting = 0;
    for (size_t i = 0; i < state->sample.count; i++) {
        if (!fm_known(rows[i].index) || rows[i].index >= FM_SMI_GPU_LIMIT)
            return false;
        fitting += rows[i].index == rows[0].index || rows[i].index == rows[i - 1].index + 1;
    }
    return fitting * 10 > state->sample.count * 9;
}

static int count_gpus(reader *state)
{
    int *at = state->columns.at;
    state->hosts.gpus_in_turn = 1;
    if (state->columns.vague_index && !index_counts_round(state)) {
        at[FM_SMI_INDEX] = -1;
        FM_EACH (it, &state->held)
            it->index = FM_UNKNOWN;
    }
    state->columns.vague_index = false;
    if (at[FM_SMI_INDEX] >= 0 || at[FM_SMI_UUID] >= 0 || at[FM_SMI_BUS] >= 0)
        return 0;
    for (size_t count = 2; count <= 16; count++) {
        if (!in_bursts(state, count) && !cards_recur(state, count))
            continue;
        state->hosts.gpus_in_turn = count;
        return fm_session_note(state->session, true,
                               "%s has no index column, and its rows come %zu at a time, so they "
                               "are assumed to be %zu GPUs in turn.",
                               fm_input_name(state->csv.input), count, count);
    }
    if (state->session->timeline == FM_TIMELINE_CLOCK)
        return 0;
    return fm_session_note(state->session, true,
                           "%s has no index column, so every row is assumed to be of one GPU.",
                           fm_input_name(state->csv.input));
}

static int settle(reader *state)
{
    const char *name = fm_input_name(state->csv.input);
    if (!state->held.count)
        return fm_fail(FM_EINPUT, "%s has no readings", name);
    state->settled = true;
    FM_EACH (it, &state->held)
        if (it->host == state->held.items[0].host)
            FM_TRY(FM_PUSH(&state->sample, *it));
    for (int size = 0; size < FM_SMI_SIZES; size++)
        state->source[size] = state->columns.at[size] < 0 ? -1 : size;
    if (state->columns.guessed)
        FM_TRY(guess_sizes(state));
    if (state->columns.loose)
        FM_TRY(fm_session_note(
            state->session, true,
            "%s has no column called memory.used, so column %d is assumed to be that.", name,
            state->columns.at[FM_SMI_USED] + 1));

    size_t timed = 0;
    FM_EACH (it, &state->held)
        timed += it->time != INT64_MIN;
    if (timed * 2 > state->held.count) {
        state->session->start_unix_ns = fm_dates_start(&state->dates);
        if (state->dates.hourless)
            FM_TRY(fm_session_note(state->session, true,
                                   "%s has only minutes and seconds, as a spreadsheet saves them, "
                                   "so its rows are assumed to be under half an hour apart.",
                                   name));
    } else {
        state->session->timeline = FM_TIMELINE_ORDER;
        FM_TRY(fm_session_note(state->session, true,
                               "%s has no timestamp column that can be read, so only the order of "
                               "its rows is known.",
                               name));
    }
    FM_TRY(count_gpus(state));
    state->hosts.space_flags = FM_SPACE_WHOLE_DEVICE;
    if (state->source[FM_SMI_USED] < 0 && fm_smi_has_memory(&state->columns))
        state->hosts.space_flags |= FM_SPACE_USED_INFERRED;
    FM_EACH (it, &state->held)
        FM_TRY(add_row(state, *it));
    return 0;
}

/* With no header the columns are told from the first row, so it must be like those below. */
static bool is_typical(const reader *state)
{
    return (!state->shape.cells || state->csv.cells.count == state->shape.cells) &&
           (!state->shape.dated || state->columns.at[FM_SMI_TIME] >= 0);
}

static bool is_title(const fm_csv *csv)
{
    const char *first = fm_csv_cell(csv, 0);
    for (size_t i = 0; i < csv->cells.count; i++)
        if (fm_text_ends(csv->cells.items[i], " MiB"))
            return false;
    return *first == '#' || isalpha((unsigned char)*first) || (unsigned char)*first >= 0x80;
}

/* Leaves the first row of data current. */
static int find_columns(reader *state)
{
    const char *name = fm_input_name(state->csv.input);
    int64_t damaged[FM_CSV_TITLE_ROWS + 1];
    size_t damaged_count = 0;
    for (int rows = 0; rows <= FM_CSV_TITLE_ROWS; rows++) {
        int rc = next_row(state);
        if (rc <= 0) {
            FM_TRY(rc);
            break;
        }
        bool headed = fm_smi_header(&state->columns, &state->csv);
        if (fm_csv_column(&state->csv, "used_gpu_memory [MiB]") >= 0)
            return fm_fail(FM_EINPUT,
                           "%s lists processes, as --query-compute-apps does. Only logs of "
                           "--query-gpu are read; floodmark attach PID follows a process",
                           name);
        if (!headed && !(fm_smi_guess(&state->columns, &state->csv) && is_typical(state))) {
            if (!is_title(&state->csv))
                damaged[damaged_count++] = state->csv.line;
            continue;
        }
        for (size_t i = 0; i < damaged_count && !headed; i++)
            fm_input_skip(state->csv.input, damaged[i], "it is unlike the rows below it");
        fm_csv_fix_width(&state->csv);
        return headed ? next_row(state) : 1;
    }
    return fm_fail(FM_EINPUT,
                   "%s seems to be an nvidia-smi log, but neither a header nor units "
                   "show a memory column: add the --query-gpu list as its first line",
                   name);
}

static int read_rows(reader *state)
{
    int rc = find_columns(state);
    for (; rc > 0; rc = next_row(state)) {
        row it;
        rc = read_row(&it, state);
        if (rc > 0)
            rc = state->settled ? add_row(state, it) : FM_PUSH(&state->held, it);
        FM_TRY(rc);
        if (!state->settled && state->held.count == HELD_ROWS)
            FM_TRY(settle(state));
    }
    FM_TRY(rc < 0 || state->settled ? rc : settle(state));
    if (!fm_smi_has_memory(&state->columns))
        return fm_session_note(state->session, true,
                               "%s has no memory in it: add memory.used to --query-gpu.",
                               fm_input_name(state->csv.input));
    FM_EACH (card, &state->hosts.cards) {
        const fm_space *space = &card->session->spaces.items[card->space];
        if (!fm_known(space->levels[FM_USED].peak))
            FM_TRY(
                fm_session_note(card->session, true,
                                "nvidia-smi gave no memory figure for %s. It gives none for a GPU "
                                "that shares the host's memory; floodmark run measures those.",
                                space->name));
    }
    return 0;
}

static int read_file(fm_job *out, fm_input *input, size_t resolution)
{
    reader state = {.csv = fm_csv_start(input)};
    state.shape = fm_smi_shape_of(fm_input_head(input), state.csv.delimiter);
    int rc = fm_format_session(&state.session, out, resolution);
    state.hosts = (fm_smi_hosts){.out = out, .first = state.session, .name = fm_input_name(input)};
    rc = rc < 0 ? rc : read_rows(&state);
    fm_csv_free(&state.csv);
    FM_RELEASE(&state.held);
    FM_RELEASE(&state.sample);
    fm_smi_hosts_free(&state.hosts);
    return rc;
}

const fm_file_format fm_nvidia_smi_format = {
    .name = "nvidia-smi log", .whole = true, .recognise = fm_smi_recognise, .read = read_file};
