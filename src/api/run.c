#include <string.h>
#include <unistd.h>

#include "api/plan.h"
#include "base/clock.h"
#include "os/file.h"
#include "os/preload.h"
#include "os/supervisor.h"
#include "os/thread.h"

enum {
    COMMAND_LIMIT = 16384
};

/* As it could be typed again. */
static void quote_command(fm_buf *out, char *const *argv)
{
    for (; *argv && out->size < COMMAND_LIMIT; argv++) {
        bool plain = **argv && !strpbrk(*argv, " \t\r\n'\"\\$`|&;<>()*?[]{}#~!");
        fm_buf_text(out, out->size ? " " : "");
        fm_buf_text(out, plain ? "" : "'");
        for (const char *c = *argv; *c && out->size < COMMAND_LIMIT; c++)
            fm_buf_add(out, *c == '\'' ? "'\\''" : c, *c == '\'' ? 4 : 1);
        fm_buf_text(out, plain ? "" : "'");
    }
}

static int add_probe(fm_names *environment, fm_plan *plan)
{
    char probe[PATH_MAX];
    FM_TRY(fm_preload_locate(probe));
    FM_TRY(fm_ledger_port_open(&plan->recorder.port));
    FM_TRY(fm_environment_set(environment, FM_LEDGER_SOCKET_VARIABLE,
                              fm_ledger_port_name(plan->recorder.port)));
    FM_TRY(fm_environment_set(environment, FM_SESSION_VARIABLE, plan->result->path));
    return fm_preload_insert(environment, probe);
}

static fm_outcome record_until_end(fm_recorder *recorder, fm_supervisor *supervisor, int port)
{
    int rc = 0;
    fm_job_end end;
    fm_helper_news news = FM_HELPER_NOTHING;
    /* A recorder that has failed still waits, so that it can say why, and how the job ended. */
    while (news == FM_HELPER_NOTHING) {
        rc = rc < 0 ? rc : fm_recorder_step(recorder);
        news = fm_helper_wait(&end, supervisor, rc < 0 ? -1 : port,
                              rc < 0 ? FM_NEVER : fm_recorder_due(recorder));
    }
    fm_outcome outcome = {FM_INTERRUPTED, FM_UNKNOWN, FM_UNKNOWN, FM_UNKNOWN};
    if (news == FM_HELPER_JOB_ENDED)
        outcome = (fm_outcome){FM_COMPLETED, end.exit_code, end.signal, end.resident_high};
    if (rc < 0)
        outcome.status = FM_INCOMPLETE;
    return outcome;
}

/* The helper process's whole life. `no_probe` says why there is none, or is empty. */
static int record(fm_plan *plan, fm_supervisor *supervisor, const char *no_probe)
{
    int port = plan->recorder.port ? fm_ledger_port_fd(plan->recorder.port) : -1;
    plan->recorder.survey.exclude_pid = getpid();
    fm_recorder *recorder = NULL;
    int rc = fm_recorder_open(&recorder, &plan->recorder);
    if (rc == 0 && no_probe[0])
        rc = fm_session_note(fm_recorder_session(recorder), true, "No lines: %s.", no_probe);
    if (rc < 0)
        return rc;
    rc = fm_recorder_finish(recorder, record_until_end(recorder, supervisor, port));
    fm_recorder_free(recorder);
    return rc;
}

static int supervise(fm_plan *plan, char *const *argv, char *const *environment,
                     const char *no_probe)
{
    fm_supervisor supervisor;
    fm_result *result = plan->result;
    bool hand_over = plan->options.flags & FM_RECORD_HAND_OVER;
    FM_TRY(fm_supervisor_start(&supervisor, argv, environment));
    plan->recorder.survey.root_pid = supervisor.job;
    plan->recorder.survey.reaper_pid = getpid();

    int rc = fm_supervisor_fork(&supervisor);
    if (rc > 0) {
        fm_descriptors_release(&plan->inherited);
        fm_helper_exit(&supervisor, record(plan, &supervisor, no_probe));
    }
    fm_result_note(result, rc);
    fm_file_close(&plan->recorder.presence);
    /* With the port closed here, a dead recorder leaves the probes nobody to queue for. */
    fm_ledger_port_free(plan->recorder.port);
    plan->recorder.port = NULL;
    if (hand_over)
        fm_descriptors_release(&plan->inherited);

    fm_job_end end = {FM_UNKNOWN, FM_UNKNOWN, FM_UNKNOWN};
    fm_result_note(result, fm_supervisor_wait(&end, &supervisor));
    fm_result_note(result, fm_supervisor_dismiss(&supervisor, end));
    result->exit_code = end.exit_code;
    result->signal = end.signal;
    if (!hand_over)
        fm_supervisor_release(&supervisor);
    return 0;
}

int fm_run(fm_result **out, char *const *argv, const fm_record_options *options)
{
    return fm_run_observed(out, argv, options, NULL);
}

int fm_run_observed(fm_result **out, char *const *argv, const fm_record_options *options,
                    const fm_observer *observer)
{
    *out = NULL;
    if (!argv || !argv[0])
        return fm_fail(FM_EINVALID, "there is no command to run");
    fm_plan plan;
    FM_TRY(fm_plan_make(&plan, options, observer));
    fm_descriptors_list(&plan.inherited);
    fm_plan_mark(&plan);
    fm_names environment = {0};
    fm_buf command = {0};
    char no_probe[1024] = "";
    quote_command(&command, argv);
    plan.recorder.command = fm_buf_string(&command);

    int rc = fm_environment_copy(&environment);
    if (rc == 0 && !(plan.options.flags & FM_RECORD_NO_PROBE) &&
        add_probe(&environment, &plan) < 0) {
        snprintf(no_probe, sizeof no_probe, "%s", fm_error_message());
        fm_ledger_port_free(plan.recorder.port);
        plan.recorder.port = NULL;
    }
    if (rc == 0)
        rc = supervise(&plan, argv, environment.items, no_probe);
    fm_ledger_port_free(plan.recorder.port);
    fm_names_free(&environment);
    fm_buf_free(&command);
    FM_RELEASE(&plan.inherited);
    if (rc < 0)
        fm_plan_abandon(&plan);
    *out = plan.result;
    return rc;
}
