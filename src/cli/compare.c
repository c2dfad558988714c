/* `diff` and `check`. */
#include <stdlib.h>
#include <string.h>

#include "api/compare.h"
#include "api/html.h"
#include "cli/cli.h"

static fm_write_options how = {.size = sizeof how};
static bool json, no_leak;
static const char *html, *session, *baseline, *tolerance = "10";
static cli_list max_peaks;

/* A word that is no path is taken for a session's id in the default directory. */
static int open_one(fm_report **out, const char *name)
{
    fm_read_options from = {.size = sizeof from, .paths = &name, .path_count = 1};
    bool is_id = strlen(name) >= 4 && !name[strspn(name, "0123456789abcdef-")];
    int rc = fm_report_open(out, &from);
    if (rc == FM_EINPUT && is_id)
        rc = fm_report_open(out, &(fm_read_options){.size = sizeof from, .session = name});
    return rc;
}

static int diff(int count, char **arguments)
{
    if (count != 2)
        return cli_usage_error("diff needs two recordings: floodmark diff BEFORE AFTER");
    if (html && json)
        return cli_usage_error("give --html or --json, not both");
    how.format = json ? FM_FORMAT_JSON : FM_FORMAT_TEXT;
    fm_report *before = NULL, *after = NULL;
    int rc = open_one(&before, arguments[0]);
    rc = rc < 0 ? rc : open_one(&after, arguments[1]);
    if (rc == 0)
        rc = html ? fm_diff_save_html(html, before, after)
                  : fm_diff_write(stdout, before, after, &how);
    fm_report_free(before);
    fm_report_free(after);
    return rc < 0 ? cli_failure(rc) : 0;
}

static int check(int count, char **arguments)
{
    fm_peak_limit limits[CLI_LIST_MAX];
    fm_check_options gates = {.limits = limits, .limit_count = max_peaks.count, .no_leak = no_leak};
    for (size_t i = 0; i < max_peaks.count; i++) {
        char *text = max_peaks.items[i], *equals = strchr(text, '=');
        if (!equals || equals == text || !cli_parse_size(&limits[i].bytes, equals + 1))
            return cli_usage_error("--max-peak takes SPACE=SIZE, such as gpu0=70GiB, not \"%s\"",
                                   text);
        *equals = '\0';
        limits[i].space = text;
    }
    char *rest;
    gates.tolerance = strtod(tolerance, &rest) / 100;
    if (rest == tolerance || (*rest && strcmp(rest, "%") != 0) || !(gates.tolerance >= 0))
        return cli_usage_error("--tolerance takes a percentage, not \"%s\"", tolerance);

    how.format = json ? FM_FORMAT_JSON : FM_FORMAT_TEXT;
    fm_read_options from = {.size = sizeof from,
                            .paths = (const char *const *)arguments,
                            .path_count = (size_t)count,
                            .session = session};
    fm_report *report = NULL, *base = NULL;
    bool passed = false;
    int rc = fm_report_open(&report, &from);
    rc = rc < 0 || !baseline ? rc : open_one(&base, baseline);
    gates.baseline = base;
    rc = rc < 0 ? rc : fm_check_write(&passed, stdout, report, &gates, &how);
    fm_report_free(report);
    fm_report_free(base);
    return rc < 0 ? cli_failure(rc) : passed ? 0 : EXIT_GATE;
}

const cli_command cli_diff = {
    .name = "diff",
    .arguments = "BEFORE AFTER",
    .summary = "Show what changed between two runs, line by line.",
    .examples = "  floodmark diff main-runs floodmark-runs\n"
                "  floodmark diff 3f2a9c1e 77b0d412\n",
    .flags =
        (const cli_flag[]){
            {0, "json", CLI_SWITCH, &json, NULL, "write JSON"},
            {0, "html", CLI_TEXT, &html, "FILE", "write one page with both runs; - for stdout"},
            {0, "lines", CLI_COUNT, &how.lines, "N", "N lines for each space"},
            {0},
        },
    .run = diff,
};

const cli_command cli_check = {
    .name = "check",
    .arguments = "[PATH...]",
    .summary = "Exit 4 if the newest job broke a memory budget.",
    .examples = "  floodmark check --max-peak gpu0=70GiB --no-leak --baseline main-runs\n",
    .flags =
        (const cli_flag[]){
            {0, "max-peak", CLI_LIST, &max_peaks, "SPACE=SIZE",
             "host, gpu0, or gpu for all; may repeat"},
            {0, "no-leak", CLI_SWITCH, &no_leak, NULL, "fail on a leak"},
            {0, "baseline", CLI_TEXT, &baseline, "DIR", "fail on a higher peak than this run's"},
            {0, "tolerance", CLI_TEXT, &tolerance, "PERCENT", "by how much it may be higher (10)"},
            {0, "session", CLI_TEXT, &session, "ID", "this session, not the newest job"},
            {0, "json", CLI_SWITCH, &json, NULL, "write JSON"},
            {0},
        },
    .run = check,
};
