/* `run` and `attach`. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/report.h"
#include "cli/cli.h"
#include "os/supervisor.h"

enum {
    SUMMARY_SECONDS = 30
};

static fm_record_options options = {.size = sizeof options};
static bool no_probe, no_agent, quiet;

#define RECORD_FLAGS                                                                                 \
    {'o', "output", CLI_TEXT, &options.directory, "DIR", "where to record (./floodmark-runs)"},      \
        {'i', "interval", CLI_SECONDS, &options.interval, "SECONDS", "time between samples (0.05)"}, \
        {0,        "max-size",                                                                       \
         CLI_SIZE, &options.max_bytes,                                                               \
         "SIZE",   "disk budget for this session (256MiB)"},                                         \
        {0,      "prometheus-textfile",      CLI_TEXT, &options.prometheus_textfile,                 \
         "FILE", "keep metrics in this file"},                                                       \
        {0, "no-probe", CLI_SWITCH, &no_probe, NULL, "record levels only, without lines"},           \
        {0, "no-agent", CLI_SWITCH, &no_agent, NULL, "start no thread inside the job"},              \
        {'q', "quiet", CLI_SWITCH, &quiet, NULL, "print no summary"}

static unsigned record_flags(void)
{
    return (no_probe ? FM_RECORD_NO_PROBE : 0) | (no_agent ? FM_RECORD_NO_AGENT : 0);
}

static void summarise(const fm_result *result)
{
    const char *path = fm_result_path(result), *problem = fm_result_problem(result);
    fm_load_options from = {.paths = &path, .path_count = 1, .one_node = true};
    fm_report *report = NULL;
    if (!quiet && fm_report_load(&report, &from) == 0)
        fm_report_write(stderr, report, NULL);
    else if (!quiet && !problem)
        fprintf(stderr, "floodmark: no summary: %s\n", fm_error_message());
    if (problem)
        fprintf(stderr, "floodmark: the recording is incomplete: %s\n", problem);
    fm_report_free(report);
}

/* In a child, so that neither a stalled disk nor a crash can keep the job's status from the shell.
 */
static void summarise_apart(const fm_result *result)
{
    int child = fork();
    if (child < 0)
        summarise(result);
    if (child == 0) {
        sigset_t none;
        sigemptyset(&none);
        signal(SIGALRM, SIG_DFL);
        signal(SIGTTOU, SIG_IGN);
        sigprocmask(SIG_SETMASK, &none, NULL);
        alarm(fm_result_problem(result) ? SUMMARY_SECONDS / 10 : SUMMARY_SECONDS);
        summarise(result);
        _exit(0);
    }
    int status = 0;
    if (child > 0 && waitpid(child, &status, 0) == child && WIFSIGNALED(status) &&
        WTERMSIG(status) != SIGPIPE && WTERMSIG(status) != SIGINT) {
        const char *problem = fm_result_problem(result);
        fprintf(stderr, "floodmark: no summary: %s\n",
                problem ? problem : "`floodmark report` may still give one");
    }
}

static int refused(int rc)
{
    int code = cli_failure(rc);
    return rc == FM_EOUTPUT ? EXIT_USAGE : code;
}

static int run(int count, char **arguments)
{
    if (!count)
        return cli_usage_error("run needs a command: floodmark run -- python train.py");
    options.flags = record_flags() | FM_RECORD_HAND_OVER;
    fm_result *result;
    int rc = fm_run(&result, arguments, &options);
    if (rc < 0)
        return refused(rc);
    summarise_apart(result);
    int code = fm_result_exit_code(result), number = fm_result_signal(result);
    fm_result_free(result);
    if (number > 0)
        return fm_supervisor_die_of(number);
    return code < 0 ? EXIT_UNEXPECTED : code;
}

static int attach(int count, char **arguments)
{
    int pid;
    if (count != 1 || !cli_parse_count(&pid, arguments[0]))
        return cli_usage_error("attach needs one process id");
    options.flags = record_flags();
    fm_result *result;
    int rc = fm_attach(&result, pid, &options);
    if (rc < 0)
        return refused(rc);
    summarise(result);
    int code = fm_result_problem(result) ? EXIT_UNEXPECTED : 0;
    fm_result_free(result);
    return code;
}

const cli_command cli_run = {
    .name = "run",
    .arguments = "-- COMMAND...",
    .summary = "Run a command, and record it and every process that it starts.",
    .examples = "  floodmark run -- python train.py\n"
                "  floodmark run -o /shared/runs -- torchrun --nproc-per-node 8 train.py\n",
    .flags = (const cli_flag[]){RECORD_FLAGS, {0}},
    .takes_command = true,
    .run = run,
};

const cli_command cli_attach = {
    .name = "attach",
    .arguments = "PID",
    .summary = "Record a running process until it ends, or until Ctrl+C.",
    .examples = "  floodmark attach 4242\n"
                "  floodmark attach --duration 60 4242\n",
    .flags =
        (const cli_flag[]){
            RECORD_FLAGS,
            {'d', "duration", CLI_SECONDS, &options.duration, "SECONDS", "stop after this long"},
            {0},
        },
    .run = attach,
};
