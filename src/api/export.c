#include "api/export.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "api/report.h"
#include "os/file.h"
#include "render/export/export.h"
#include "render/remarks.h"
#include "render/screen.h"

static const struct format {
    const char *name;
    int (*write)(fm_export *export);
    bool timeline, binary;
} formats[] = {
    {"csv", fm_export_csv, true, false},
    {"gmprof", fm_export_gmprof, true, false},
    {"perfetto", fm_export_perfetto, true, false},
    {"pprof", fm_export_pprof, false, true},
    {"prometheus", fm_export_prometheus, false, false},
    {"stormlog", fm_export_stormlog, true, false},
};

static int find_format(const struct format **out, const char *name)
{
    for (*out = formats; *out < formats + FM_COUNT(formats); ++*out)
        if (strcmp((*out)->name, name) == 0)
            return 0;
    return fm_fail(FM_EINVALID, "the format must be " FM_EXPORT_FORMATS ", not \"%s\"", name);
}

static int check(const char *to, const char *space, const fm_job *job)
{
    bool found = !space;
    FM_EACH (session, &job->sessions) {
        if (to && (*session)->path && fm_path_same(to, (*session)->path))
            return fm_fail(FM_EINVALID, "%s is the input, and would be overwritten", to);
        FM_EACH (each, &(*session)->spaces)
            found |= space && strcmp(each->name, space) == 0;
    }
    return found ? 0 : fm_fail(FM_EINPUT, "the job has no space \"%s\"", space);
}

static int write_stream(FILE *stream, const char *name, const struct format *format,
                        const char *space, const fm_report *report)
{
    fm_export export = {
        .job = &report->job, .findings = &report->findings, .space = space, .stream = stream};
    int rc = format->write(&export);
    rc = rc < 0 ? rc : fm_buf_status(&export.text);
    if (rc == 0)
        fm_export_drain(&export, true);
    fm_buf_free(&export.text);
    if (export.error)
        errno = export.error;
    if (rc == 0 && (export.error || fflush(stream)))
        rc = fm_fail_errno(FM_EOUTPUT, "cannot write %s", name);
    return rc;
}

int fm_export_report(const char *to, const char *format, const char *space, const fm_report *report)
{
    const struct format *chosen;
    FM_TRY(find_format(&chosen, format));
    to = to && strcmp(to, "-") != 0 ? to : NULL;
    FM_TRY(check(to, space, &report->job));
    if (!to && chosen->binary && isatty(STDOUT_FILENO))
        return fm_fail(FM_EINVALID, "%s is not text: name a file with -o", format);
    if (!to)
        return write_stream(stdout, "the output", chosen, space, report);

    /* A regular file is replaced only once the new one is whole, and a link to it stays a link. */
    char draft[PATH_MAX], linked[PATH_MAX];
    const char *target = realpath(to, linked) ? linked : to;
    bool special = !fm_known(fm_path_size(to)) && access(to, F_OK) == 0;
    FM_TRY(special ? fm_path_format(draft, "%s", to) : fm_path_draft(draft, target));
    FILE *stream = fopen(draft, "we");
    if (!stream)
        return fm_fail_errno(FM_EOUTPUT, "cannot write %s", to);
    int rc = write_stream(stream, to, chosen, space, report);
    if ((fclose(stream) || (rc == 0 && !special && rename(draft, target) < 0)) && rc == 0)
        rc = fm_fail_errno(FM_EOUTPUT, "cannot write %s", to);
    if (rc < 0 && !special)
        unlink(draft);
    return rc;
}

int fm_export_open(fm_report **out, const char *format, const fm_read_options *from)
{
    const struct format *chosen;
    *out = NULL;
    FM_TRY(find_format(&chosen, format));
    fm_load_options load = fm_load_options_from(from);
    load.every_reading = chosen->timeline;
    return fm_report_load(out, &load);
}

int fm_warnings_write(FILE *out, const fm_report *report)
{
    fm_remarks remarks = {0};
    fm_buf text = {0};
    fm_screen screen = fm_screen_for(&text, out);
    text.failed = fm_remarks_gather(&remarks, &report->job) < 0;
    FM_EACH (note, &remarks.list) {
        if (note->warning) {
            fm_screen_put(&screen, FM_PLAIN, "note: %s", note->text);
            fm_screen_newline(&screen);
        }
    }
    fm_remarks_free(&remarks);
    return fm_stream_write(out, &text);
}
