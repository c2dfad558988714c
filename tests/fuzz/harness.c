#include "harness.h"

#include <sys/mman.h>
#include <unistd.h>

#include "os/file.h"
#include "render/html.h"
#include "render/render.h"

fm_input *fuzz_input(const uint8_t *data, size_t size)
{
    char path[32];
    fm_input *input = NULL;
    int fd = memfd_create("fuzz", MFD_CLOEXEC);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    if (fm_file_write(fd, data, size, path) < 0 || fm_input_open(&input, path) < 0)
        abort();
    close(fd);
    return input;
}

void fuzz_report(fm_job *job)
{
    fm_findings findings = {0};
    fm_buf text = {0};
    fm_screen screen = {.out = &text, .width = 80, .unicode = true};
    if (job->sessions.count && fm_analyze(&findings, job) == 0) {
        fm_render_text(&screen, job, &findings, 0);
        fm_render_json(&text, job, &findings);
        fm_render_html(&text, (fm_html_run){job, &findings});
        fm_render_sessions_text(&screen, job);
    }
    fm_buf_free(&text);
    fm_findings_free(&findings);
    fm_job_free(job);
}

int fuzz_format(const fm_file_format *format, const uint8_t *data, size_t size)
{
    fm_job job = {0};
    fm_input *input = fuzz_input(data, size);
    (void)format->recognise(fm_input_head(input));
    /* A low resolution, so that short inputs reach the thinning of series. */
    if (format->read(&job, input, 32) < 0 || fm_input_warn(&job, input) < 0)
        fm_job_free(&job);
    FM_EACH (session, &job.sessions) {
        (*session)->origin = format->name;
        (*session)->path = "fuzz";
    }
    fm_input_free(input);
    fuzz_report(&job);
    return 0;
}
