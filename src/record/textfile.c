#include "record/textfile.h"

#include <limits.h>

#include "formats/prometheus.h"
#include "os/file.h"
#include "os/thread.h"

struct fm_textfile {
    fm_monitor monitor;
    pthread_t thread;
    char path[PATH_MAX];
    /* Under the monitor. */
    fm_buf pending;
    bool stopping, stopped;
    char cause[512];
};

static void *run(void *argument)
{
    fm_textfile *file = argument;
    fm_monitor_lock(&file->monitor);
    while (file->pending.size || !file->stopping) {
        if (!file->pending.size) {
            fm_monitor_wait(&file->monitor, FM_NEVER);
            continue;
        }
        fm_buf text = file->pending;
        file->pending = (fm_buf){0};
        fm_monitor_unlock(&file->monitor);
        int rc = fm_file_replace(file->path, text.data, text.size);
        fm_buf_free(&text);
        fm_monitor_lock(&file->monitor);
        snprintf(file->cause, sizeof file->cause, "%s", rc < 0 ? fm_error_message() : "");
    }
    file->stopped = true;
    fm_monitor_wake(&file->monitor);
    fm_monitor_unlock(&file->monitor);
    return NULL;
}

int fm_textfile_open(fm_textfile **out, const char *path)
{
    fm_textfile *file = calloc(1, sizeof *file);
    if (!file)
        return fm_fail_memory();
    int rc = fm_path_format(file->path, "%s", path);
    rc = rc < 0 ? rc : fm_thread_start(&file->thread, "fm-textfile", run, file);
    if (rc < 0)
        free(file);
    *out = rc < 0 ? NULL : file;
    return rc;
}

int fm_textfile_update(fm_textfile *textfile, fm_session *session)
{
    fm_buf text = {0};
    fm_prometheus_write(&text, &session, 1);
    if (text.failed) {
        fm_buf_free(&text);
        return fm_fail_memory();
    }
    fm_monitor_lock(&textfile->monitor);
    fm_buf_free(&textfile->pending);
    textfile->pending = text;
    int rc = textfile->cause[0] ? fm_fail(FM_EOUTPUT, "%s", textfile->cause) : 0;
    fm_monitor_wake(&textfile->monitor);
    fm_monitor_unlock(&textfile->monitor);
    return rc;
}

void fm_textfile_free(fm_textfile *textfile, int64_t deadline)
{
    if (!textfile)
        return;
    fm_monitor_lock(&textfile->monitor);
    textfile->stopping = true;
    fm_monitor_wake(&textfile->monitor);
    while (!textfile->stopped && fm_monitor_wait(&textfile->monitor, deadline)) {
    }
    bool stopped = textfile->stopped;
    fm_monitor_unlock(&textfile->monitor);
    if (!stopped) {
        pthread_detach(textfile->thread);
        return;
    }
    pthread_join(textfile->thread, NULL);
    free(textfile);
}
