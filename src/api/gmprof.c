#include "api/gmprof.h"

#include <fcntl.h>

#include "base/clock.h"
#include "formats/gmprof.h"
#include "os/file.h"

#define FLUSH_EVERY (200 * FM_MILLISECOND)

typedef struct writer {
    const fm_watch_options *job;
    const char *path;
    int fd;
    fm_buf text;
    int64_t flushed;
    bool has_gap;
} writer;

static int begin(writer *self, const fm_session *session)
{
    const fm_watch_options *job = self->job;
    self->fd = open(self->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (self->fd < 0)
        return fm_fail_errno(FM_EOUTPUT, "cannot write %s", self->path);
    char device[16];
    snprintf(device, sizeof device, "%d", job->device);
    fm_gmprof_put_header(&self->text, session->command, session->pid, !job->root_only, device,
                         session->interval, session->start_unix_ns);
    return 0;
}

static int add_row(void *context, const fm_watch_view *view)
{
    writer *self = context;
    const fm_session *session = view->session;
    if (self->fd < 0)
        FM_TRY(begin(self, session));
    if (fm_known(view->now[FM_USED])) {
        fm_gmprof_put_row(&self->text, session->start_unix_ns + session->duration,
                          view->now[FM_USED], view->whole_device);
    } else if (!fm_known(view->now[FM_EVERYONE]) && !self->has_gap) {
        self->has_gap = true;
        fm_gmprof_put_gap(&self->text);
    }
    FM_TRY(fm_buf_status(&self->text));
    int64_t now = fm_clock_steady();
    if (!view->last && now - self->flushed < FLUSH_EVERY)
        return 0;
    self->flushed = now;
    int rc = fm_file_write(self->fd, self->text.data, self->text.size, self->path);
    fm_buf_clear(&self->text);
    if (rc == 0 && view->last && self->has_gap)
        return fm_fail(FM_ESYSTEM, "%s was saved, but " FM_GMPROF_GAP, self->path);
    return rc;
}

int fm_gmprof_run(fm_result **out, const fm_watch_options *job, const char *path)
{
    /* Only the recorder's process uses it, and that process's end releases it. */
    writer self = {.job = job, .path = path, .fd = -1};
    fm_watch_options options = *job;
    options.record.flags |= FM_RECORD_NO_PROBE;
    options.by_index = true;
    options.see = add_row;
    options.self = &self;
    return fm_watch(out, &options);
}
