#include "formats/gmprof.h"

#include <limits.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"

#define TITLE "# gmprof profiling data"
#define GAPS " \t,;\""

static bool recognise(fm_slice head)
{
    head.size = FM_MIN(head.size, 1024);
    return fm_slice_has(head, TITLE) ||
           (fm_slice_has(head, "vram_mib") && fm_slice_has(head, "scope"));
}

static void read_comment(fm_gmprof *file, const char *text)
{
    if (fm_text_starts(text, TITLE))
        *file = (fm_gmprof){.input = file->input};
    const struct {
        const char *key;
        fm_label *value;
    } fields[] = {
        {"pid:", &file->pid},
        {"include_children:", &file->include_children},
        {"device:", &file->device},
        {"interval:", &file->interval},
        {"start_time:", &file->start_time},
    };
    text += strspn(text, "# \t");
    if (fm_text_starts(text, "command: "))
        fm_text_printable(file->command, sizeof file->command, text + strlen("command: "));
    for (size_t i = 0; i < FM_COUNT(fields); i++) {
        if (!fm_text_starts(text, fields[i].key))
            continue;
        const char *value = text + strlen(fields[i].key);
        fm_text_printable(fields[i].value->text, sizeof(fm_label), value + strspn(value, GAPS));
    }
}

/* Returns the fault, or NULL. */
static const char *read_row(fm_gmprof_row *out, fm_gmprof *file, const char *text)
{
    fm_dates dates = file->dates;
    if (!dates.begun)
        (void)fm_dates_read(&out->time, &dates, file->start_time.text);
    const char *rest = fm_dates_read(&out->time, &dates, text);
    if (!rest)
        return "it does not start with a date and time";
    snprintf(out->stamp.text, sizeof out->stamp.text, "%.*s", (int)(rest - text), text);
    fm_number number;
    if (!fm_number_read(&number, rest + strspn(rest, GAPS)) ||
        !fm_known(fm_number_bytes(number.value, FM_MIB)))
        return "it has no size in MiB";
    const char *scope = number.rest + strspn(number.rest, GAPS);
    out->mib = (double)number.value;
    out->whole_device = fm_text_starts(scope, "device_total");
    if (!out->whole_device && !fm_text_starts(scope, "process"))
        return "its scope is neither process nor device_total";
    out->starts_run = !file->in_run;
    file->in_run = true;
    file->dates = dates;
    return NULL;
}

int fm_gmprof_next(fm_gmprof_row *out, fm_gmprof *file)
{
    fm_input_line line;
    int rc;
    while ((rc = fm_input_next_line(&line, file->input)) > 0) {
        while (line.size && line.text[line.size - 1] && strchr(GAPS, line.text[line.size - 1]))
            line.text[--line.size] = 0;
        const char *text = line.text + strspn(line.text, GAPS);
        if (fm_text_starts(text, "# " FM_GMPROF_GAP))
            fm_input_remark(file->input, line.number, FM_GMPROF_GAP ", and the peak may be too");
        else if (*text == '#')
            read_comment(file, text);
        if (!line.size || *text == '#' || fm_text_starts(text, "timestamp"))
            continue;
        const char *fault = read_row(out, file, text);
        if (!fault)
            return 1;
        fm_input_skip(file->input, line.number, "%s", fault);
    }
    return rc;
}

static int begin_run(fm_session *session, const fm_gmprof *file)
{
    int64_t pid = fm_text_number(file->pid.text), device = fm_text_number(file->device.text);
    session->pid = pid <= INT_MAX ? (int)pid : FM_UNKNOWN;
    session->start_unix_ns = fm_dates_start(&file->dates);
    fm_number interval;
    if (fm_number_read(&interval, file->interval.text))
        session->interval = fm_number_bytes(interval.value, FM_SECOND);
    uint32_t space;
    if (strcmp(file->device.text, "host") == 0) /* only in Floodmark's own export */
        return fm_session_space(&space, session, FM_SPACE_HOST, "host");
    return fm_session_space(&space, session, FM_SPACE_GPU, fm_format_gpu_name(device).text);
}

static int read_file(fm_job *out, fm_input *input, size_t resolution)
{
    fm_gmprof file = {.input = input};
    fm_gmprof_row row;
    fm_session *session = NULL;
    int rc;
    while ((rc = fm_gmprof_next(&row, &file)) > 0) {
        if (row.starts_run || !session) {
            FM_TRY(fm_format_session(&session, out, resolution));
            FM_TRY(begin_run(session, &file));
        }
        session->spaces.items[0].flags |= row.whole_device ? FM_SPACE_WHOLE_DEVICE : 0;
        FM_TRY(fm_format_sample(session, 0, row.time, fm_number_bytes(row.mib, FM_MIB)));
    }
    return rc < 0 || session ? rc : fm_fail(FM_EINPUT, "%s has no readings", fm_input_name(input));
}

const fm_file_format fm_gmprof_format = {
    .name = "gmprof recording", .whole = true, .recognise = recognise, .read = read_file};
