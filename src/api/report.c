#include "api/report.h"

#include "api/options.h"
#include "render/html.h"
#include "render/render.h"

fm_load_options fm_load_options_from(const fm_read_options *given)
{
    fm_read_options options;
    fm_options_copy(&options, sizeof options, given);
    return (fm_load_options){
        .paths = options.paths, .path_count = options.path_count, .session = options.session};
}

int fm_stream_write(FILE *out, fm_buf *text)
{
    int rc = fm_buf_status(text);
    if (rc == 0 && (fwrite(fm_buf_string(text), 1, text->size, out) < text->size || fflush(out)))
        rc = fm_fail_errno(FM_EOUTPUT, "cannot write the output");
    fm_buf_free(text);
    return rc;
}

int fm_report_load(fm_report **out, const fm_load_options *options)
{
    fm_report *report = calloc(1, sizeof *report);
    int rc = report ? fm_load(&report->job, options) : fm_fail_memory();
    rc = rc < 0 ? rc : fm_analyze(&report->findings, &report->job);
    if (rc < 0)
        fm_report_free(report);
    *out = rc < 0 ? NULL : report;
    return rc;
}

int fm_report_open(fm_report **out, const fm_read_options *options)
{
    fm_load_options load = fm_load_options_from(options);
    return fm_report_load(out, &load);
}

int fm_report_write(FILE *out, const fm_report *report, const fm_write_options *options)
{
    fm_write_options how;
    fm_options_copy(&how, sizeof how, options);
    fm_buf text = {0};
    fm_screen screen = fm_screen_for(&text, out);
    if (how.format == FM_FORMAT_JSON)
        fm_render_json(&text, &report->job, &report->findings);
    else if (how.format == FM_FORMAT_HTML)
        fm_render_html(&text, (fm_html_run){&report->job, &report->findings});
    else
        fm_render_text(&screen, &report->job, &report->findings, FM_MAX(how.lines, 0));
    return fm_stream_write(out, &text);
}

void fm_report_free(fm_report *report)
{
    if (!report)
        return;
    fm_findings_free(&report->findings);
    fm_job_free(&report->job);
    free(report);
}

int fm_sessions_write(FILE *out, const fm_read_options *from, const fm_write_options *options)
{
    fm_write_options how;
    fm_options_copy(&how, sizeof how, options);
    fm_load_options load = fm_load_options_from(from);
    load.list = true;
    fm_job job = {0};
    int rc = fm_load(&job, &load);
    if (rc == 0) {
        fm_buf text = {0};
        fm_screen screen = fm_screen_for(&text, out);
        if (how.format == FM_FORMAT_JSON)
            fm_render_sessions_json(&text, &job);
        else
            fm_render_sessions_text(&screen, &job);
        rc = fm_stream_write(out, &text);
    }
    fm_job_free(&job);
    return rc;
}
