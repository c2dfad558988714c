/* `report`, `sessions` and `info`. */
#include "api/html.h"
#include "cli/cli.h"

static fm_read_options from = {.size = sizeof from};
static fm_write_options how = {.size = sizeof how};
static bool json;
static const char *html, *plot;

#define JSON_FLAG {0, "json", CLI_SWITCH, &json, NULL, "write JSON"}

static void settle(int count, char **arguments)
{
    from.paths = (const char *const *)arguments;
    from.path_count = (size_t)count;
    how.format = json ? FM_FORMAT_JSON : FM_FORMAT_TEXT;
}

static int report(int count, char **arguments)
{
    if (html && json)
        return cli_usage_error("give --html or --json, not both");
    if (plot && (html || json))
        return cli_usage_error("give --plot without --html or --json");
    if (plot && !cli_is_picture(plot))
        return cli_usage_error("--plot names the picture to write: a .png, .svg or .pdf file");
    settle(count, arguments);
    fm_report *opened;
    int rc = fm_report_open(&opened, &from);
    int status = rc == 0 && plot ? cli_plot(plot, opened) : 0;
    if (rc == 0 && !plot)
        rc = html ? fm_report_save_html(html, opened) : fm_report_write(stdout, opened, &how);
    fm_report_free(opened);
    return rc < 0 ? cli_failure(rc) : status;
}

static int sessions(int count, char **arguments)
{
    settle(count, arguments);
    int rc = fm_sessions_write(stdout, &from, &how);
    return rc < 0 ? cli_failure(rc) : 0;
}

static int info(int count, char **arguments)
{
    if (count)
        return cli_usage_error("info takes no argument");
    settle(count, arguments);
    int rc = fm_info_write(stdout, &how);
    return rc < 0 ? cli_failure(rc) : 0;
}

const cli_command cli_report = {
    .name = "report",
    .arguments = "[PATH...]",
    .summary = "Show the peaks, lines and findings of the newest recorded job, or of a file.",
    .examples = "  floodmark report\n"
                "  floodmark report snapshot.pickle\n"
                "  floodmark report slurm-123.out\n"
                "  floodmark report --html report.html\n"
                "  floodmark report /shared/runs --session 3f2a --json\n",
    .flags =
        (const cli_flag[]){
            JSON_FLAG,
            {0, "html", CLI_TEXT, &html, "FILE", "write one interactive page; - for stdout"},
            {0, "plot", CLI_TEXT, &plot, "FILE", "draw the timelines as a .png, .svg or .pdf"},
            {0, "session", CLI_TEXT, &from.session, "ID",
             "this session; the start of its id will do"},
            {0, "lines", CLI_COUNT, &how.lines, "N", "N rows for each space, and every finding"},
            {0},
        },
    .run = report,
};

const cli_command cli_sessions = {
    .name = "sessions",
    .arguments = "[PATH...]",
    .summary = "List the recorded sessions.",
    .examples = "  floodmark sessions\n"
                "  floodmark sessions /shared/runs --json\n",
    .flags = (const cli_flag[]){JSON_FLAG, {0}},
    .run = sessions,
};

const cli_command cli_info = {
    .name = "info",
    .arguments = "",
    .summary = "Show this machine's memory limits and GPUs.",
    .examples = "  floodmark info\n",
    .flags = (const cli_flag[]){JSON_FLAG, {0}},
    .run = info,
};
