#include "formats/csv.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

/* In order of preference: where a semicolon fits as well as a comma, the commas are decimal. */
static const char delimiters[] = "\t;,|";

enum {
    SAMPLED_LINES = 64
};

bool fm_csv_head_has(fm_slice head, const char *name)
{
    size_t length = strlen(name);
    fm_slice line;
    for (int row = 0; row <= FM_CSV_TITLE_ROWS && fm_slice_line(&line, &head); row++) {
        bool cell_starts = true;
        for (const char *at = line.data; at + length <= line.data + line.size; at++) {
            if (cell_starts && strncasecmp(at, name, length) == 0)
                return true;
            cell_starts = strchr(delimiters, *at) || (cell_starts && strchr(" \"", *at));
        }
    }
    return false;
}

/* The most lines that agree on how many of this delimiter they have. */
static int agreement(fm_slice head, char delimiter)
{
    size_t counts[SAMPLED_LINES];
    fm_slice line;
    int best = 0;
    for (int row = 0; row < SAMPLED_LINES && fm_slice_line(&line, &head); row++) {
        bool quoted = false;
        counts[row] = 0;
        for (size_t i = 0; i < line.size; i++) {
            quoted ^= line.data[i] == '"';
            counts[row] += !quoted && line.data[i] == delimiter;
        }
        int same = 0;
        for (int earlier = 0; earlier <= row && counts[row]; earlier++)
            same += counts[earlier] == counts[row];
        best = FM_MAX(best, same);
    }
    return best;
}

fm_csv fm_csv_start(fm_input *input)
{
    fm_csv csv = {.input = input, .delimiter = ','};
    int best = 0;
    for (const char *delimiter = delimiters; *delimiter; delimiter++) {
        int score = agreement(fm_input_head(input), *delimiter);
        if (score > best) {
            best = score;
            csv.delimiter = *delimiter;
        }
    }
    return csv;
}

void fm_csv_free(fm_csv *csv)
{
    FM_RELEASE(&csv->cells);
    fm_buf_free(&csv->text);
    fm_buf_free(&csv->pending);
}

/* The lines of one row. They stay in `pending` until the row proves sound, because a quote that a
 * torn line left open takes in the rows after it. */
typedef struct row {
    size_t lines, size; /* taken from `pending` */
    size_t cells;
    bool quoted;
    const char *fault;
} row;

static int take_line(const char **out, fm_csv *csv, row *current)
{
    if (current->lines == csv->pending_count) {
        fm_input_line line;
        int rc = fm_input_next_line(&line, csv->input);
        if (rc <= 0)
            return rc;
        /* A crash leaves zeros where data was not yet written. */
        for (size_t i = strlen(line.text); i < line.size; i++)
            line.text[i] = (char)(line.text[i] ? line.text[i] : '?');
        fm_buf_add(&csv->pending, line.text, line.size + 1);
        FM_TRY(fm_buf_status(&csv->pending));
        csv->pending_line = csv->pending_count++ ? csv->pending_line : line.number;
        csv->ended = line.ended;
    }
    *out = csv->pending.data + current->size;
    current->size += strlen(*out) + 1;
    current->lines++;
    return 1;
}

static void release_lines(fm_csv *csv, size_t lines, size_t size)
{
    memmove(csv->pending.data, csv->pending.data + size, csv->pending.size - size + 1);
    csv->pending.size -= size;
    csv->pending_count -= lines;
    csv->pending_line += (int64_t)lines;
}

static bool is_padding(const fm_csv *csv, char c)
{
    return (c == ' ' || c == '\t') && c != csv->delimiter;
}

/* Copies up to the closing quote and returns what follows it, or NULL if the line ends first. */
static const char *copy_quoted(char **out, const char *text)
{
    for (; *text; text++) {
        if (*text == '"' && *++text != '"')
            return text;
        *(*out)++ = *text;
    }
    return NULL;
}

static const char *copy_bare(char **out, const fm_csv *csv, const char *text)
{
    const char *end = strchrnul(text, csv->delimiter);
    size_t size = (size_t)(end - text);
    while (size && is_padding(csv, text[size - 1]))
        size--;
    *out = mempcpy(*out, text, size);
    return end;
}

/* Writes the line's cells, each with a NUL, and returns where they end. */
static char *split(char *out, const fm_csv *csv, row *current, const char *text)
{
    do {
        while (!current->quoted && is_padding(csv, *text))
            text++;
        if (current->quoted || *text == '"') {
            text = copy_quoted(&out, text + !current->quoted);
            current->quoted = !text;
            if (!text) {
                *out++ = '\n';
                return out;
            }
            while (is_padding(csv, *text))
                text++;
            if (*text && *text != csv->delimiter)
                current->fault = "a quote is out of place";
        } else {
            text = copy_bare(&out, csv, text);
        }
        *out++ = 0;
        current->cells++;
    } while (*text++ && !current->fault);
    return out;
}

static int read_row(row *current, fm_csv *csv)
{
    fm_buf_clear(&csv->text);
    csv->cells.count = 0;
    do {
        const char *line = NULL;
        size_t before = current->size;
        bool within = current->lines < FM_CSV_ROW_LINES && current->size < FM_LINE_LIMIT;
        int rc = within ? take_line(&line, csv, current) : 0;
        if (rc <= 0) {
            current->fault = "a quote is never closed";
            return rc < 0 ? rc : current->lines > 0;
        }
        char *room = fm_buf_room(&csv->text, current->size - before);
        if (!room)
            return fm_fail_memory();
        fm_buf_commit(&csv->text, (size_t)(split(room, csv, current, line) - room));
    } while (current->quoted && !current->fault);

    if (current->cells > FM_CSV_COLUMN_LIMIT)
        return fm_fail(FM_EINPUT, "%s, line %" PRId64 ": more than the limit of %d columns",
                       fm_input_name(csv->input), csv->pending_line, FM_CSV_COLUMN_LIMIT);
    char *cell = csv->text.data;
    for (size_t i = 0; i < current->cells; i++, cell += strlen(cell) + 1)
        FM_TRY(FM_PUSH(&csv->cells, cell));
    return 1;
}

static size_t filled_width(const fm_csv *csv)
{
    size_t count = csv->cells.count;
    while (count && !csv->cells.items[count - 1][0])
        count--;
    return count;
}

int fm_csv_next(fm_csv *csv)
{
    for (;;) {
        row current = {0};
        int rc = read_row(&current, csv);
        if (rc <= 0)
            return rc;
        csv->line = csv->pending_line;
        size_t filled = filled_width(csv);
        bool misfit =
            filled && csv->width && (csv->cells.count < csv->width || filled > csv->width);
        if (!current.fault && !misfit) {
            release_lines(csv, current.lines, current.size);
            if (filled)
                return 1;
            continue;
        }
        if (current.fault)
            fm_input_skip(csv->input, csv->line, "%s", current.fault);
        else
            fm_input_skip(csv->input, csv->line, "it has %zu of %zu columns", csv->cells.count,
                          csv->width);
        release_lines(csv, 1, strlen(csv->pending.data) + 1);
    }
}

void fm_csv_fix_width(fm_csv *csv)
{
    csv->width = filled_width(csv);
}

int fm_csv_header(fm_csv *csv, const char *name)
{
    int rc = 1;
    for (int rows = 0; rows <= FM_CSV_TITLE_ROWS && (rc = fm_csv_next(csv)) > 0; rows++) {
        if (fm_csv_column(csv, name) >= 0) {
            fm_csv_fix_width(csv);
            return 0;
        }
    }
    return rc < 0
               ? rc
               : fm_fail(FM_EINPUT, "%s has no column called %s", fm_input_name(csv->input), name);
}

int fm_csv_column(const fm_csv *csv, const char *name)
{
    for (size_t i = 0; i < csv->cells.count; i++)
        if (strcasecmp(csv->cells.items[i], name) == 0)
            return (int)i;
    return -1;
}

const char *fm_csv_cell(const fm_csv *csv, int column)
{
    return column >= 0 && (size_t)column < csv->cells.count ? csv->cells.items[column] : "";
}

int fm_csv_number(fm_number *out, fm_csv *csv, int column, bool whole)
{
    const char *cell = fm_csv_cell(csv, column);
    if (!fm_number_read(out, cell))
        return 0;
    if (!out->doubtful)
        return 1;
    bool has_fraction = out->value != floorl(out->value);
    if (whole && has_fraction && csv->delimiter != ',')
        csv->thousands = out->doubtful;
    bool thousands = csv->delimiter == ',' ? out->doubtful == ',' : out->doubtful == csv->thousands;
    if (whole && csv->delimiter != ',' && !csv->thousands)
        return fm_fail(FM_EINPUT,
                       "%s, line %" PRId64 ": the '%c' in \"%.40s\" may mark thousands or "
                       "decimals; save the file with plain numbers",
                       fm_input_name(csv->input), csv->line, out->doubtful, cell);
    if (thousands)
        out->value = roundl(out->value * 1000);
    out->doubtful = 0;
    return 1;
}
