/* `export`. */
#include "api/export.h"
#include "cli/cli.h"

static fm_read_options from = {.size = sizeof from};
static const char *format, *output, *space;

static int export(int count, char **arguments)
{
    if (!format)
        return cli_usage_error("export needs --format: " FM_EXPORT_FORMATS);
    from.paths = (const char *const *)arguments;
    from.path_count = (size_t)count;
    fm_report *report;
    int rc = fm_export_open(&report, format, &from);
    rc = rc < 0 ? rc : fm_export_report(output, format, space, report);
    if (rc == 0)
        fm_warnings_write(stderr, report);
    fm_report_free(report);
    return rc < 0 ? cli_failure(rc) : 0;
}

const cli_command cli_export = {
    .name = "export",
    .arguments = "[PATH...]",
    .summary = "Write the newest job, or a file, in another tool's format.",
    .examples = "  floodmark export --format perfetto -o trace.json\n"
                "  floodmark export --format pprof --space gpu0 -o peak.pb.gz\n",
    .flags =
        (const cli_flag[]){
            {'f', "format", CLI_TEXT, &format, "FORMAT", FM_EXPORT_FORMATS},
            {'o', "output", CLI_TEXT, &output, "FILE", "where to write (stdout)"},
            {0, "space", CLI_TEXT, &space, "NAME", "only this space, such as host or gpu0"},
            {0, "session", CLI_TEXT, &from.session, "ID", "this session, not the newest job"},
            {0},
        },
    .run = export,
};
