#include "api/plan.h"

#include <sys/socket.h>
#include <unistd.h>

#include "api/options.h"
#include "base/clock.h"
#include "base/text.h"
#include "formats/load.h"
#include "os/file.h"

static int check_options(fm_record_options *options)
{
    options->directory = options->directory ? options->directory : FM_DEFAULT_DIRECTORY;
    options->interval = options->interval != 0 ? options->interval : 0.05;
    options->max_bytes = options->max_bytes ? options->max_bytes : 256 * FM_MIB;
    if (!options->directory[0])
        return fm_fail(FM_EINVALID, "the output directory's name is empty");
    if (!(options->interval >= 0.001 && options->interval <= 3600))
        return fm_fail(FM_EINVALID, "the interval must be from 0.001 to 3600 seconds");
    if (!(options->duration >= 0 && options->duration <= 1e9))
        return fm_fail(FM_EINVALID, "the duration must be a positive number of seconds");
    if (options->max_bytes < FM_MIB)
        return fm_fail(FM_EINVALID, "the size budget must be at least 1 MiB");
    const char *textfile = options->prometheus_textfile;
    if (!textfile)
        return 0;
    char folder[PATH_MAX];
    FM_TRY(fm_path_format(folder, "%.*s.", (int)(fm_text_basename(textfile) - textfile), textfile));
    if (!fm_text_basename(textfile)[0] ||
        (access(textfile, F_OK) == 0 && !fm_known(fm_path_size(textfile))))
        return fm_fail(FM_EINVALID, "\"%s\" is not a regular file", textfile);
    return access(folder, W_OK) == 0 ? 0 : fm_fail_errno(FM_EOUTPUT, "cannot write %s", textfile);
}

/* The path is absolute, so that the job can be told it. Names sort by time, on any host. */
static int make_directory(char *out, const fm_plan *plan)
{
    const char *capture = plan->options.directory;
    char here[PATH_MAX] = "", stamp[32];
    if (capture[0] != '/' && !getcwd(here, sizeof here))
        return fm_fail_errno(FM_EOUTPUT, "cannot create the directory %s", capture);
    time_t seconds = plan->recorder.start_unix_ns / FM_SECOND;
    struct tm parts;
    strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ", gmtime_r(&seconds, &parts));
    FM_TRY(fm_path_format(out, "%s%s%s/%s-%.8s", here, here[0] && here[1] ? "/" : "", capture,
                          stamp, plan->id.text));
    if ((fm_directory_create(capture) == 0 && fm_directory_create(out) == 0) || errno == ENOSPC ||
        errno == EDQUOT)
        return 0;
    return fm_fail_errno(FM_EOUTPUT, "cannot write to %s", capture);
}

static void announce(const char *path)
{
    int64_t fd = fm_text_number(getenv(FM_ANNOUNCE_VARIABLE));
    if (fd <= STDERR_FILENO || fd > INT_MAX)
        return;
    unsetenv(FM_ANNOUNCE_VARIABLE);
    if (send((int)fd, path, strlen(path), MSG_NOSIGNAL | MSG_DONTWAIT) >= 0 || errno == EPIPE)
        close((int)fd);
}

int fm_plan_make(fm_plan *out, const fm_record_options *options, const fm_observer *observer)
{
    *out = (fm_plan){.id = fm_unique_id()};
    fm_options_copy(&out->options, sizeof out->options, options);
    FM_TRY(check_options(&out->options));
    out->result = calloc(1, sizeof *out->result);
    if (!out->result)
        return fm_fail_memory();
    out->result->exit_code = out->result->signal = FM_UNKNOWN;
    out->recorder = (fm_recorder_options){
        .observer = observer,
        .directory = out->result->path,
        .id = out->id.text,
        .textfile = out->options.prometheus_textfile,
        .origin = fm_clock_steady(),
        .start_unix_ns = fm_clock_wall(),
        .max_bytes = out->options.max_bytes,
        .presence = -1,
        .agent = !(out->options.flags & FM_RECORD_NO_AGENT),
        .survey = {.interval_ns = (int64_t)(out->options.interval * 1e6 + 0.5) * 1000},
    };
    out->recorder.survey.root_only = observer && observer->root_only;
    int rc = observer ? 0 : make_directory(out->result->path, out);
    if (rc < 0)
        fm_result_free(out->result);
    else if (!observer)
        announce(out->result->path);
    return rc;
}

void fm_plan_mark(fm_plan *plan)
{
    if (!plan->recorder.observer)
        plan->recorder.presence = fm_presence_mark(plan->result->path);
}

void fm_plan_abandon(fm_plan *plan)
{
    fm_file_close(&plan->recorder.presence);
    rmdir(plan->result->path);
    fm_result_free(plan->result);
    plan->result = NULL;
}

void fm_result_note(fm_result *result, int rc)
{
    if (rc < 0 && !result->problem[0])
        snprintf(result->problem, sizeof result->problem, "%s", fm_error_message());
}

int fm_result_exit_code(const fm_result *result)
{
    return result->exit_code;
}

int fm_result_signal(const fm_result *result)
{
    return result->signal;
}

const char *fm_result_path(const fm_result *result)
{
    return result->path;
}

const char *fm_result_problem(const fm_result *result)
{
    return result->problem[0] ? result->problem : NULL;
}

void fm_result_free(fm_result *result)
{
    free(result);
}
