/* `top`. */
#include "tui/top.h"

#include <string.h>

#include "cli/cli.h"

static tui_options options;
static double interval;
static bool no_probe, no_agent;

static int top(int count, char **arguments)
{
    char seconds[48];
    const char *flags[5] = {0}, **next = flags;
    snprintf(seconds, sizeof seconds, "--interval=%.9g", interval);
    if (interval > 0)
        *next++ = seconds;
    if (no_probe)
        *next++ = "--no-probe";
    if (no_agent)
        *next = "--no-agent";
    options.record_flags = flags;

    /* The arguments lie within the command line, after at least the command's own name. */
    if (strcmp(arguments[-1], "--") == 0 && !count)
        return cli_usage_error("top needs a command after --: floodmark top -- python train.py");
    if (strcmp(arguments[-1], "--") == 0) {
        options.command = arguments;
    } else if (count != 1 || arguments[0][strspn(arguments[0], "0123456789")] ||
               !cli_parse_count(&options.pid, arguments[0])) {
        options.pid = 0;
        options.paths = (const char *const *)arguments;
        options.path_count = (size_t)count;
    }
    for (size_t i = 0; i < options.path_count; i++)
        if (arguments[i][0] == '-' && arguments[i][1])
            return cli_usage_error("top takes its options first, and a command after --");
    int rc = tui_top(&options);
    options.record_flags = NULL;
    return rc < 0 ? cli_failure(rc) : 0;
}

const cli_command cli_top = {
    .name = "top",
    .arguments = "[PID | PATH... | -- COMMAND...]",
    .summary = "Watch this machine, a process, a command or a recording, live.",
    .examples = "  floodmark top\n"
                "  floodmark top -- python train.py\n"
                "  floodmark top --ranks 0-3 /shared/runs\n",
    .flags =
        (const cli_flag[]){
            {'o', "output", CLI_TEXT, &options.directory, "DIR",
             "where to record (./floodmark-runs)"},
            {'i', "interval", CLI_SECONDS, &interval, "SECONDS", "time between samples (0.05)"},
            {0, "no-probe", CLI_SWITCH, &no_probe, NULL, "record levels only, without lines"},
            {0, "no-agent", CLI_SWITCH, &no_agent, NULL, "start no thread inside the job"},
            {0, "session", CLI_TEXT, &options.session, "ID",
             "this session; the start of its id will do"},
            {0, "ranks", CLI_TEXT, &options.ranks, "LIST", "only these ranks, as in 0,2 or 0-3"},
            {0, "thresholds", CLI_TEXT, &options.thresholds, "W,C",
             "alerts, in % of a limit (80,95)"},
            {0},
        },
    .takes_command = true,
    .run = top,
};
