#include "api/compare.h"

#include "api/report.h"
#include "render/compare.h"

int fm_diff_write(FILE *out, const fm_report *before, const fm_report *after,
                  const fm_write_options *how)
{
    fm_diff diff;
    int rc = fm_diff_make(&diff, &before->job, &after->job);
    if (rc == 0) {
        fm_buf text = {0};
        fm_screen screen = fm_screen_for(&text, out);
        if (how->format == FM_FORMAT_JSON)
            fm_render_diff_json(&text, &diff);
        else
            fm_render_diff_text(&screen, &diff, how->lines);
        rc = fm_stream_write(out, &text);
    }
    fm_diff_free(&diff);
    return rc;
}

static int judge(fm_gates *out, const fm_report *report, const fm_check_options *gates)
{
    bool blank = true;
    FM_EACH (session, &report->job.sessions)
        blank &= !(*session)->spaces.count && (*session)->status != FM_COMPLETED;
    if (blank)
        return fm_fail(FM_EINPUT, "there is nothing to check: no reading was recorded");
    for (size_t i = 0; i < gates->limit_count; i++)
        FM_TRY(fm_gate_max_peak(out, &report->job, gates->limits[i].space, gates->limits[i].bytes));
    if (gates->no_leak)
        FM_TRY(fm_gate_no_leak(out, &report->job, &report->findings));
    if (gates->baseline) {
        fm_diff diff;
        int rc = fm_diff_make(&diff, &gates->baseline->job, &report->job);
        rc = rc < 0 ? rc : fm_gate_baseline(out, &diff, gates->tolerance);
        fm_diff_free(&diff);
        FM_TRY(rc);
    }
    return out->list.count ? 0 : fm_gate_no_critical(out, &report->job, &report->findings);
}

int fm_check_write(bool *passed, FILE *out, const fm_report *report, const fm_check_options *gates,
                   const fm_write_options *how)
{
    fm_gates results = {0};
    int rc = judge(&results, report, gates);
    *passed = rc == 0 && fm_gates_passed(&results);
    if (rc == 0) {
        fm_buf text = {0};
        fm_screen screen = fm_screen_for(&text, out);
        if (how->format == FM_FORMAT_JSON)
            fm_render_gates_json(&text, &results, &report->job);
        else
            fm_render_gates_text(&screen, &results, &report->job);
        rc = fm_stream_write(out, &text);
    }
    fm_gates_free(&results);
    return rc;
}
