/* Which column of an nvidia-smi log is which. People write their own headers, or leave them out. */
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "formats/dates.h"
#include "formats/nvidia_smi.h"

enum {
    HEADING_LIMIT = 48,
    MOST_GPUS = 16 /* a bare number from here up is taken for a temperature, not an index */
};

size_t fm_smi_label_size(const char *line)
{
    size_t size = 0;
    while (size < 256 &&
           (isalnum((unsigned char)line[size]) || (line[size] && strchr("._-", line[size]))))
        size++;
    return size && fm_text_starts(line + size, ": ") ? size + strlen(": ") : 0;
}

static fm_slice without_label(fm_slice line)
{
    size_t spaces = strspn(line.data, " "), size = fm_smi_label_size(line.data + spaces);
    size = size && spaces + size <= line.size ? spaces + size : 0;
    return (fm_slice){line.data + size, line.size - size};
}

static bool is_mib(const char *cell)
{
    fm_number number;
    return fm_number_read(&number, cell) && strncasecmp(number.rest, "MiB", 3) == 0 &&
           strchr("\",;\t\r\n", number.rest[3 + strspn(number.rest + 3, " ")]);
}

static bool is_product(const char *cell)
{
    return fm_text_starts(cell, "NVIDIA ") || fm_text_starts(cell, "Tesla ") ||
           fm_text_starts(cell, "GeForce ") || fm_text_starts(cell, "Quadro ");
}

/* A row such as "2026/04/25 16:06:06.780, 0 %, 2 MiB". Below the first it must have the date. */
static bool is_data(fm_slice line, bool first)
{
    fm_dates dates = {0};
    fm_number number;
    int64_t time;
    const char *rest = fm_dates_read(&time, &dates, line.data + strspn(line.data, " \""));
    rest = dates.unit || dates.dayless ? NULL : rest;
    for (size_t i = 0; i < FM_MIN(line.size, 1024) && (first || rest); i++)
        if ((i == 0 || strchr(",;\t\"", line.data[i - 1])) && is_mib(line.data + i))
            return true;
    if (!rest || line.data[4] != '/' || *rest != ',')
        return false;
    rest += 1 + strspn(rest + 1, " ");
    return is_product(rest) || fm_text_starts(rest, "GPU-") ||
           (fm_number_read(&number, rest) && strchr(",%\r\n", *number.rest));
}

/* Whether a cell is a figure, or nvidia-smi's word for none. A job's "step 3, loss 0.2" has none.
 */
static bool has_figure(fm_slice line)
{
    fm_number number;
    for (size_t i = 0; i < FM_MIN(line.size, 1024); i++) {
        const char *cell = line.data + i;
        if (i && !strchr(",;\t|\"", cell[-1]))
            continue;
        if (is_mib(cell) || (i && cell[strspn(cell, " ")] == '[') ||
            (fm_number_read(&number, cell) && strchr(",;|\"%WGM\r\n", *number.rest)) ||
            (isdigit((unsigned char)*cell) && cell[strspn(cell, "0123456789.,")] == '\t'))
            return true;
    }
    return false;
}

static size_t count_delimiters(fm_slice line)
{
    size_t count = 0;
    for (size_t i = 0; i < line.size; i++)
        count += strchr(",;\t|", line.data[i]) != NULL;
    return count;
}

typedef struct heading {
    int field;    /* FM_SMI_FIELDS for another of nvidia-smi's, or -1 */
    int64_t unit; /* or 0 */
    bool of_gpu;  /* it says "gpu" or "vram" */
    bool loose;   /* only its unit makes it a size: "gpu_mem_mb" */
} heading;

static heading heading_of(const char *text)
{
    static const struct {
        const char *name;
        int field;
    } names[] =
        {
            {"memoryused", FM_SMI_USED},
            {"memused", FM_SMI_USED},
            {"usedmemory", FM_SMI_USED},
            {"usedmem", FM_SMI_USED},
            {"vramused", FM_SMI_USED},
            {"usedvram", FM_SMI_USED},
            {"memorytotal", FM_SMI_TOTAL},
            {"memtotal", FM_SMI_TOTAL},
            {"totalmemory", FM_SMI_TOTAL},
            {"totalmem", FM_SMI_TOTAL},
            {"vramtotal", FM_SMI_TOTAL},
            {"totalvram", FM_SMI_TOTAL},
            {"memorymax", FM_SMI_TOTAL},
            {"memoryfree", FM_SMI_FREE},
            {"memfree", FM_SMI_FREE},
            {"freememory", FM_SMI_FREE},
            {"freemem", FM_SMI_FREE},
            {"vramfree", FM_SMI_FREE},
            {"timestamp", FM_SMI_TIME},
            {"time", FM_SMI_TIME},
            {"datetime", FM_SMI_TIME},
            {"ts", FM_SMI_TIME},
            {"timestamputc", FM_SMI_TIME},
            {"timeutc", FM_SMI_TIME},
            {"utc", FM_SMI_TIME},
            {"unixtime", FM_SMI_TIME},
            {"times", FM_SMI_TIME},
            {"elapseds", FM_SMI_TIME},
            {"elapsedsec", FM_SMI_TIME},
            {"elapsedseconds", FM_SMI_TIME},
            {"seconds", FM_SMI_TIME},
            {"date", FM_SMI_DATE},
            {"hostname", FM_SMI_HOST},
            {"host", FM_SMI_HOST},
            {"nodename", FM_SMI_HOST},
            {"node", FM_SMI_HOST},
            {"machine", FM_SMI_HOST},
            {"server", FM_SMI_HOST},
            {"index", FM_SMI_INDEX},
            {"idx", FM_SMI_INDEX},
            {"gpuid", FM_SMI_INDEX},
            {"uuid", FM_SMI_UUID},
            {"pcibusid", FM_SMI_BUS},
            {"busid", FM_SMI_BUS},
            {"name", FM_SMI_NAME},
            {"powerdraw", FM_SMI_FIELDS},
            {"utilizationgpu", FM_SMI_FIELDS},
            {"temperaturegpu", FM_SMI_FIELDS},
        },
      loose_names[] = {
          {"used", FM_SMI_USED},   {"total", FM_SMI_TOTAL}, {"free", FM_SMI_FREE},
          {"memory", FM_SMI_USED}, {"mem", FM_SMI_USED},    {"vram", FM_SMI_USED},
      };
    char letters[HEADING_LIMIT];
    size_t size = 0;
    /* A digit makes it one card's of many: "gpu1_memory_used". */
    for (; *text && size < sizeof letters - 1; text++)
        if (((*text | 0x20) >= 'a' && (*text | 0x20) <= 'z') || *text == '%' ||
            isdigit((unsigned char)*text))
            letters[size++] = (char)(*text | 0x20);
    letters[size] = 0;
    heading found = {.of_gpu = strstr(letters, "gpu") || strstr(letters, "vram")};
    for (size_t i = 0; i < FM_COUNT(names); i++) {
        const char *rest = letters;
        if (!fm_text_starts(rest, names[i].name) && fm_text_starts(rest, "gpu"))
            rest += strlen("gpu");
        if (!fm_text_starts(rest, names[i].name))
            continue;
        rest += strlen(names[i].name);
        found.field = names[i].field;
        found.unit = found.field < FM_SMI_SIZES ? fm_number_unit(&rest) : 0;
        if (!*rest || found.field == FM_SMI_FIELDS)
            return found;
    }
    for (size_t i = 0; i < FM_COUNT(loose_names); i++) {
        const char *rest = letters + (fm_text_starts(letters, "gpu") ? strlen("gpu") : 0);
        if (!fm_text_starts(rest, loose_names[i].name))
            continue;
        rest += strlen(loose_names[i].name);
        int64_t unit = strlen(rest) > 1 ? fm_number_unit(&rest) : 0;
        if (unit && !*rest)
            return (heading){loose_names[i].field, unit, found.of_gpu, .loose = true};
    }
    return (heading){.field = -1};
}

static bool is_header(fm_slice line)
{
    static const char *const names[] = {
        "memory.used",  "memory.free", "memory.total",    "memory_used",     "mem_used",
        "memory used ", "power.draw",  "utilization.gpu", "temperature.gpu", "used_gpu_memory"};
    for (size_t i = 0; i < FM_COUNT(names); i++)
        if (fm_csv_head_has(line, names[i]))
            return true;
    bool in_mib = false, of_gpu = false;
    size_t end = count_delimiters(line) ? FM_MIN(line.size, FM_KIB) : 0;
    for (size_t at = 0, size; at < end; at += size + 1) {
        char cell[HEADING_LIMIT];
        size = FM_MIN(strcspn(line.data + at, ",;\t|\r\n"), line.size - at);
        snprintf(cell, sizeof cell, "%.*s", (int)FM_MIN(size, sizeof cell), line.data + at);
        heading named = heading_of(cell);
        if (named.field == FM_SMI_USED && named.of_gpu)
            return true;
        in_mib |= named.field == FM_SMI_USED && strcasestr(cell, "mib");
        of_gpu |= strcasestr(cell, "gpu") != NULL;
    }
    return in_mib && of_gpu;
}

/* A job's log may hold one query's answer, so most of what follows must be rows too. */
bool fm_smi_recognise(fm_slice head)
{
    if (fm_slice_has(head, "Traceback") || fm_slice_has(head, "out of memory"))
        return false;
    fm_slice line;
    bool found = false;
    for (int row = 0; row <= FM_CSV_TITLE_ROWS && !found && fm_slice_line(&line, &head); row++)
        found = is_header(without_label(line)) || is_data(without_label(line), row == 0);
    if (!found)
        return false;
    size_t wanted = count_delimiters(line), rows = 0, others = 0;
    while (fm_slice_line(&line, &head)) {
        line = without_label(line);
        bool fits = count_delimiters(line) >= wanted && (has_figure(line) || is_header(line));
        ++*(fits ? &rows : &others);
    }
    return others <= rows + 1;
}

fm_smi_shape fm_smi_shape_of(fm_slice head, char delimiter)
{
    size_t by_cells[64] = {0}, rows = 0, dated = 0;
    for (fm_slice line; rows < 256 && fm_slice_line(&line, &head); rows++) {
        size_t cells = 1;
        bool quoted = false;
        for (size_t i = 0; i < line.size; i++) {
            quoted ^= line.data[i] == '"';
            cells += !quoted && line.data[i] == delimiter;
        }
        by_cells[cells < FM_COUNT(by_cells) ? cells : 0]++;
        fm_dates dates = {0};
        int64_t time;
        line = without_label(line);
        dated += fm_dates_read(&time, &dates, line.data + (line.data[0] == '"')) && !dates.unit &&
                 !dates.dayless;
    }
    fm_smi_shape shape = {.dated = dated * 2 > rows};
    for (size_t cells = 0; cells < FM_COUNT(by_cells); cells++)
        shape.cells = by_cells[cells] * 2 > rows && (cells > 1 || !dated) ? cells : shape.cells;
    return shape;
}

static fm_smi_columns no_columns(void)
{
    fm_smi_columns columns = {.units = {FM_MIB, FM_MIB, FM_MIB}};
    for (int field = 0; field < FM_SMI_FIELDS; field++)
        columns.at[field] = -1;
    return columns;
}

bool fm_smi_header(fm_smi_columns *out, const fm_csv *csv)
{
    bool any = false, of_gpu = false, exact = false;
    *out = no_columns();
    FM_EACH (cell, &csv->cells) {
        heading named = heading_of(*cell);
        exact |= named.field == FM_SMI_USED && !named.loose;
    }
    /* Beside "gpu_memory_used", a plain "memory_used" or "memory_total" may be the host's. */
    FM_EACH (cell, &csv->cells) {
        heading named = heading_of(*cell);
        of_gpu |= named.field == FM_SMI_USED && named.of_gpu && !(named.loose && exact);
    }
    for (int column = (int)csv->cells.count; column-- > 0;) {
        heading named = heading_of(csv->cells.items[column]);
        bool size = named.field >= 0 && named.field < FM_SMI_SIZES;
        if (named.loose && exact)
            continue;
        any |= size || named.field == FM_SMI_FIELDS;
        if (named.field < 0 || named.field == FM_SMI_FIELDS || (size && of_gpu && !named.of_gpu))
            continue;
        out->at[named.field] = column;
        out->loose |= named.loose && named.field == FM_SMI_USED;
        if (size)
            out->units[named.field] = named.unit ? named.unit : FM_MIB;
    }
    if (any && out->at[FM_SMI_INDEX] < 0) {
        out->at[FM_SMI_INDEX] = FM_MAX(fm_csv_column(csv, "gpu"), fm_csv_column(csv, "device"));
        out->vague_index = out->at[FM_SMI_INDEX] >= 0;
    }
    return any;
}

/* "node07", which a script put first. None of nvidia-smi's own words is like it. */
static bool is_host_name(const char *cell)
{
    return islower((unsigned char)cell[0]) && strpbrk(cell, "0123456789") && !strchr(cell, ' ');
}

bool fm_smi_guess(fm_smi_columns *out, const fm_csv *csv)
{
    int sizes = 0;
    *out = no_columns();
    out->guessed = true;
    for (int column = 0; column < (int)csv->cells.count; column++) {
        const char *cell = csv->cells.items[column];
        int64_t number = fm_text_number(cell), time;
        fm_dates dates = {0};
        int field = -1;
        if (is_mib(cell) && sizes++ < FM_SMI_SIZES)
            field = sizes - 1;
        else if (fm_dates_read(&time, &dates, cell) &&
                 ((!dates.unit && !dates.dayless) || fm_known(fm_dates_start(&dates))))
            field = FM_SMI_TIME;
        else if (fm_known(number) && number < MOST_GPUS)
            field = FM_SMI_INDEX;
        else if (fm_text_starts(cell, "GPU-"))
            field = FM_SMI_UUID;
        else if (fm_text_starts(cell, "00000000:"))
            field = FM_SMI_BUS;
        else if (is_product(cell))
            field = FM_SMI_NAME;
        else if (column < 2 && is_host_name(cell))
            field = FM_SMI_HOST;
        if (field >= 0 && out->at[field] < 0)
            out->at[field] = column;
    }
    return sizes > 0 && sizes <= FM_SMI_SIZES;
}
