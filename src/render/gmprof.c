#include "render/gmprof.h"

#include <math.h>

#include "analyze/stats.h"
#include "base/text.h"

#define DOUBLE_RULE "============================================================\n"

typedef struct summary {
    FM_VEC(double) mib;
    fm_gmprof_row first, last, peak;
    bool scopes[2]; /* by `whole_device` */
} summary;

static int summarise(summary *out, fm_gmprof *file)
{
    fm_gmprof_row row;
    int rc;
    while ((rc = fm_gmprof_next(&row, file)) > 0) {
        if (row.starts_run && out->mib.count)
            return fm_fail(FM_EINPUT, "%s holds several runs: `floodmark sessions` lists them",
                           fm_input_name(file->input));
        if (!out->mib.count)
            out->first = out->peak = row;
        if (row.mib > out->peak.mib)
            out->peak = row;
        out->last = row;
        out->scopes[row.whole_device] = true;
        FM_TRY(FM_PUSH(&out->mib, row.mib));
    }
    return rc < 0 || out->mib.count
               ? rc
               : fm_fail(FM_EINPUT, "%s has no gmprof readings", fm_input_name(file->input));
}

static void add_title(fm_buf *out, const char *title)
{
    fm_buf_printf(out, "\n%s\n----------------------------------------\n", title);
}

static void add_text(fm_buf *out, const char *label, const char *value, const char *unit)
{
    fm_buf_printf(out, "%s%*s%s%s\n", label, 13 - (int)fm_text_length(label), "",
                  *value ? value : "unknown", *value ? unit : "");
}

static void add_size(fm_buf *out, const char *label, double mib)
{
    static const char *const units[] = {" B", " KiB", " MiB", " GiB", " TiB", " PiB"};
    double size = mib * FM_MIB;
    size_t unit = 0;
    for (; size >= 1024 && unit + 1 < FM_COUNT(units); unit++)
        size /= 1024;
    char number[32];
    snprintf(number, sizeof number, "%.1f", size);
    add_text(out, label, number, units[unit]);
}

static void add_moment(fm_buf *out, const char *label, const fm_gmprof_row *row)
{
    char stamp[sizeof(fm_label)];
    fm_text_printable(stamp, sizeof stamp, row->stamp.text);
    fm_buf_printf(out, "%-13s%s - %.3f MiB\n", label, stamp, row->mib);
}

static void add_statistics(fm_buf *out, summary *rows)
{
    size_t count = rows->mib.count;
    double sum = 0, squares = 0, least = rows->peak.mib;
    FM_EACH (value, &rows->mib) {
        sum += *value;
        least = FM_MIN(least, *value);
    }
    double mean = least == rows->peak.mib ? least : sum / (double)count;
    FM_EACH (value, &rows->mib)
        squares += (*value - mean) * (*value - mean);
    add_size(out, "Minimum:", least);
    add_size(out, "Maximum:", rows->peak.mib);
    add_size(out, "Mean:", mean);
    add_size(out, "Median:", fm_stats_median(rows->mib.items, count));
    add_size(out, "Std Dev:", count > 1 ? sqrt(squares / (double)(count - 1)) : 0);
    add_size(out, "Total Δ:", rows->peak.mib - least);
}

static void add_report(fm_buf *out, const fm_gmprof *file, summary *rows)
{
    fm_buf_text(out, DOUBLE_RULE "GMPROF REPORT\n" DOUBLE_RULE);
    add_title(out, "COMMAND INFO");
    if (file->command[0])
        add_text(out, "Command:", file->command, "");
    add_text(out, "PID:", file->pid.text, "");
    add_text(out, "Device:", file->device.text, "");
    add_text(out, "Children:", file->include_children.text, "");
    add_text(out, "Start Time:", file->start_time.text, "");
    add_text(out, "Scope:", rows->scopes[true] ? "device_total" : "process",
             rows->scopes[true] && rows->scopes[false] ? ", process" : "");
    add_title(out, "SAMPLING INFO");
    add_text(out, "Interval:", file->interval.text, "s");
    fm_buf_printf(out, "Samples:     %zu\n", rows->mib.count);
    add_title(out, "VRAM USAGE STATISTICS");
    add_statistics(out, rows);
    add_title(out, "TIMELINE SUMMARY");
    add_moment(out, "First:", &rows->first);
    add_moment(out, "Last:", &rows->last);
    add_moment(out, "Peak:", &rows->peak);
    fm_buf_text(out, "\n" DOUBLE_RULE DOUBLE_RULE);
}

int fm_render_gmprof(fm_buf *out, fm_gmprof *file)
{
    summary rows = {0};
    int rc = summarise(&rows, file);
    if (rc == 0)
        add_report(out, file, &rows);
    FM_RELEASE(&rows.mib);
    return rc < 0 ? rc : fm_buf_status(out);
}
