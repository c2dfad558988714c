#include <signal.h>
#include <unistd.h>

#include "api/plan.h"
#include "base/clock.h"
#include "base/text.h"
#include "formats/blocks.h"
#include "formats/capture.h"
#include "os/interrupt.h"
#include "os/preload.h"
#include "os/thread.h"

static int64_t stop_time(const fm_plan *plan)
{
    double seconds = plan->options.duration;
    return seconds > 0 ? plan->recorder.origin + (int64_t)(seconds * 1e9) : FM_NEVER;
}

static int record(fm_plan *plan, const fm_interrupts *interrupts)
{
    fm_recorder *recorder;
    fm_plan_mark(plan);
    FM_TRY(fm_recorder_open(&recorder, &plan->recorder));
    int rc;
    do
        rc = fm_recorder_step(recorder);
    while (rc == 0 && fm_recorder_job_lives(recorder) && fm_clock_steady() < stop_time(plan) &&
           !fm_interrupts_wait(interrupts, FM_MIN(fm_recorder_due(recorder), stop_time(plan))));
    fm_result_note(plan->result, rc);
    fm_outcome outcome = {rc < 0 ? FM_INCOMPLETE : FM_COMPLETED, FM_UNKNOWN, FM_UNKNOWN,
                          FM_UNKNOWN};
    fm_result_note(plan->result, fm_recorder_finish(recorder, outcome));
    fm_recorder_free(recorder);
    return 0;
}

static int copy_segment(const char *from, const char *to, const char *name)
{
    char source[PATH_MAX], target[PATH_MAX];
    FM_TRY(fm_path_format(source, "%s/%s", from, name));
    FM_TRY(fm_path_format(target, "%s/%s", to, name));
    fm_buf content = {0};
    int rc = fm_file_read(&content, source, FM_SEGMENT_LIMIT);
    rc = rc < 0 ? rc : fm_file_replace(target, content.data, content.size);
    fm_buf_free(&content);
    return rc;
}

/* A ledger has one reader, so a job that is being recorded is seen through that recording. */
static int follow(fm_plan *plan, const char *session, const fm_interrupts *interrupts)
{
    int pid = plan->recorder.survey.root_pid;
    int64_t stop = stop_time(plan), now;
    /* Once the process has gone, its recorder gets a moment to write the end. */
    while ((now = fm_clock_steady()) < stop && fm_presence_held(session) &&
           !fm_interrupts_wait(interrupts, FM_MIN(now + 100 * FM_MILLISECOND, stop)))
        if (kill(pid, 0) < 0 && errno == ESRCH)
            stop = FM_MIN(stop, now + 2 * FM_SECOND);

    char *path = plan->result->path;
    rmdir(path);
    FM_TRY(fm_path_format(path, "%s/%s", plan->options.directory, fm_text_basename(session)));
    if (fm_path_same(path, session))
        return 0;
    fm_names segments = {0};
    int rc = fm_directory_create(path);
    rc = rc < 0 ? rc : fm_capture_segments(&segments, session);
    for (size_t i = 0; i < segments.count && rc == 0; i++)
        rc = copy_segment(session, path, segments.items[i]);
    fm_names_free(&segments);
    fm_result_note(plan->result, rc);
    return fm_path_format(path, "%s", session);
}

int fm_attach(fm_result **out, int pid, const fm_record_options *options)
{
    return fm_attach_observed(out, pid, options, NULL);
}

int fm_attach_observed(fm_result **out, int pid, const fm_record_options *options,
                       const fm_observer *observer)
{
    *out = NULL;
    if (pid <= 0 || (kill(pid, 0) < 0 && errno == ESRCH))
        return fm_fail(FM_EABSENT, "there is no process %d", pid);
    fm_plan plan;
    FM_TRY(fm_plan_make(&plan, options, observer));
    plan.recorder.survey.root_pid = pid;
    plan.recorder.survey.exclude_pid = getpid();

    fm_buf environment = {0};
    if (!(plan.options.flags & FM_RECORD_NO_PROBE))
        fm_process_environment(&environment, pid);
    const char *socket = fm_environment_find(&environment, FM_LEDGER_SOCKET_VARIABLE);
    const char *session = fm_environment_find(&environment, FM_SESSION_VARIABLE);
    bool recorded = socket && fm_process_sees_socket(pid, socket);
    plan.recorder.claim_ledgers = socket && !recorded;

    fm_interrupts interrupts;
    fm_interrupts_hold(&interrupts);
    int rc = recorded && session && fm_presence_held(session) ? follow(&plan, session, &interrupts)
                                                              : record(&plan, &interrupts);
    fm_interrupts_release(&interrupts);
    fm_buf_free(&environment);
    if (rc < 0)
        fm_plan_abandon(&plan);
    *out = plan.result;
    return rc;
}
