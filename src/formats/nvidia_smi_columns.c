/* Which column of an nvidia-smi log is which. People write their own headers, or leave them out. */
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "formats/dates.h"
#include "formats/nvidia_smi.h"

enum {
    MOST_GPUS = 16 /* a bare number from here up is taken for a temperature, not an index */
};

static bool is_mib(const char *cell)
{
    fm_number number;
    return fm_number_read(&number, cell) && strncasecmp(number.rest, "MiB", 3) == 0 &&
           strchr("\",;\t\r\n", number.rest[3 + strspn(number.rest + 3, " ")]);
}

/* A row such as "2026/04/25 16:06:06.780, 0 %, 2 MiB". Below the first it must have the date. */
static bool is_data(fm_slice line, bool first)
{
    fm_dates dates = {0};
    fm_number number;
    int64_t time;
    const char *rest = fm_dates_read(&time, &dates, line.data + strspn(line.data, " \""));
    rest = dates.unit ? NULL : rest;
    for (size_t i = 0; i < FM_MIN(line.size, 1024) && (first || rest); i++)
        if ((i == 0 || strchr(",;\t\"", line.data[i - 1])) && is_mib(line.data + i))
            return true;
    return rest && line.data[4] == '/' && *rest == ',' && fm_number_read(&number, rest + 1) &&
           strchr(",%\r\n", *number.rest);
}

static bool is_header(fm_slice line)
{
    static const char *const names[] = {
        "memory.used",  "memory.free", "memory.total",    "memory_used",     "mem_used",
        "memory used ", "power.draw",  "utilization.gpu", "temperature.gpu", "used_gpu_memory"};
    for (size_t i = 0; i < FM_COUNT(names); i++)
        if (fm_csv_head_has(line, names[i]))
            return true;
    return false;
}

static size_t count_delimiters(fm_slice line)
{
    size_t count = 0;
    for (size_t i = 0; i < line.size; i++)
        count += strchr(",;\t|", line.data[i]) != NULL;
    return count;
}

/* A job's log may hold one query's answer, so most of what follows must be rows too. */
bool fm_smi_recognise(fm_slice head)
{
    if (fm_slice_has(head, "Traceback") || fm_slice_has(head, "out of memory"))
        return false;
    fm_slice line;
    bool found = false;
    for (int row = 0; row <= FM_CSV_TITLE_ROWS && !found && fm_slice_line(&line, &head); row++)
        found = is_header(line) || is_data(line, row == 0);
    if (!found)
        return false;
    size_t wanted = count_delimiters(line), rows = 0, others = 0;
    while (fm_slice_line(&line, &head))
        ++*(count_delimiters(line) >= wanted ? &rows : &others);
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
        dated += fm_dates_read(&time, &dates, line.data + (line.data[0] == '"')) && !dates.unit;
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

/* Returns the field that a heading names, or FM_SMI_FIELDS for another of nvidia-smi's, or -1. */
static int field_named(int64_t *unit, const char *heading)
{
    static const struct {
        const char *name;
        int field;
    } names[] = {
        {"memoryused", FM_SMI_USED},
        {"memused", FM_SMI_USED},
        {"memorytotal", FM_SMI_TOTAL},
        {"memtotal", FM_SMI_TOTAL},
        {"memoryfree", FM_SMI_FREE},
        {"memfree", FM_SMI_FREE},
        {"timestamp", FM_SMI_TIME},
        {"time", FM_SMI_TIME},
        {"datetime", FM_SMI_TIME},
        {"index", FM_SMI_INDEX},
        {"gpuindex", FM_SMI_INDEX},
        {"gpuid", FM_SMI_INDEX},
        {"uuid", FM_SMI_UUID},
        {"gpuuuid", FM_SMI_UUID},
        {"pcibusid", FM_SMI_BUS},
        {"gpubusid", FM_SMI_BUS},
        {"name", FM_SMI_NAME},
        {"gpuname", FM_SMI_NAME},
        {"powerdraw", FM_SMI_FIELDS},
        {"utilizationgpu", FM_SMI_FIELDS},
        {"temperaturegpu", FM_SMI_FIELDS},
    };
    char letters[32];
    size_t size = 0;
    for (; *heading && size < sizeof letters - 1; heading++)
        if (((*heading | 0x20) >= 'a' && (*heading | 0x20) <= 'z') || *heading == '%')
            letters[size++] = (char)(*heading | 0x20);
    letters[size] = 0;
    for (size_t i = 0; i < FM_COUNT(names); i++) {
        if (!fm_text_starts(letters, names[i].name))
            continue;
        const char *rest = letters + strlen(names[i].name);
        *unit = names[i].field < FM_SMI_SIZES ? fm_number_unit(&rest) : 0;
        if (!*rest || names[i].field == FM_SMI_FIELDS)
            return names[i].field;
    }
    return -1;
}

bool fm_smi_header(fm_smi_columns *out, const fm_csv *csv)
{
    bool any = false;
    *out = no_columns();
    for (int column = (int)csv->cells.count; column-- > 0;) {
        int64_t unit = 0;
        int field = field_named(&unit, csv->cells.items[column]);
        any |= (field >= 0 && field < FM_SMI_SIZES) || field == FM_SMI_FIELDS;
        if (field >= 0 && field < FM_SMI_FIELDS)
            out->at[field] = column;
        if (field >= 0 && field < FM_SMI_SIZES && unit)
            out->units[field] = unit;
    }
    if (any && out->at[FM_SMI_INDEX] < 0) {
        out->at[FM_SMI_INDEX] = FM_MAX(fm_csv_column(csv, "gpu"), fm_csv_column(csv, "device"));
        out->vague_index = out->at[FM_SMI_INDEX] >= 0;
    }
    return any;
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
                 (!dates.unit || fm_known(fm_dates_start(&dates))))
            field = FM_SMI_TIME;
        else if (fm_known(number) && number < MOST_GPUS)
            field = FM_SMI_INDEX;
        else if (fm_text_starts(cell, "GPU-"))
            field = FM_SMI_UUID;
        else if (fm_text_starts(cell, "00000000:"))
            field = FM_SMI_BUS;
        else if (fm_text_starts(cell, "NVIDIA ") || fm_text_starts(cell, "Tesla "))
            field = FM_SMI_NAME;
        if (field >= 0 && out->at[field] < 0)
            out->at[field] = column;
    }
    return sizes > 0 && sizes <= FM_SMI_SIZES;
}
