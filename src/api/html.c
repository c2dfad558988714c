#include "api/html.h"

#include <limits.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "api/report.h"
#include "os/file.h"
#include "render/html.h"

/* `floodmark report --html run.json` is an easy slip, and must not cost the recording. */
static int check_replaceable(const char *path)
{
    const char *extension = strrchr(path, '.');
    char first = '<';
    size_t size;
    if (fm_path_size(path) > 0 && !(extension && strncasecmp(extension, ".htm", 4) == 0))
        FM_TRY(fm_file_head(&first, &size, 1, path));
    if (first != '<')
        return fm_fail(FM_EINVALID, "%s exists and is not HTML: --html names the page to write",
                       path);
    return 0;
}

/* For a device or a pipe, which must stay what it is. */
static int write_through(const char *path, fm_buf *page)
{
    FILE *out = fopen(path, "we");
    if (!out)
        return fm_fail_errno(FM_EOUTPUT, "cannot write %s", path);
    int rc = fm_stream_write(out, page);
    fclose(out);
    return rc;
}

/* Frees the page. */
static int save(const char *path, fm_buf *page)
{
    if (strcmp(path, "-") == 0)
        return fm_stream_write(stdout, page);
    char resolved[PATH_MAX];
    const char *target = realpath(path, resolved) ? resolved : path;
    int rc = fm_buf_status(page);
    rc = rc < 0 ? rc : check_replaceable(path);
    if (rc == 0 && !fm_known(fm_path_size(path)) && access(path, F_OK) == 0)
        rc = write_through(path, page);
    else if (rc == 0)
        rc = fm_file_replace(target, page->data, page->size);
    fm_buf_free(page);
    return rc;
}

int fm_report_save_html(const char *path, const fm_report *report)
{
    fm_buf page = {0};
    fm_render_html(&page, (fm_html_run){&report->job, &report->findings});
    return save(path, &page);
}

int fm_diff_save_html(const char *path, const fm_report *before, const fm_report *after)
{
    fm_diff diff;
    int rc = fm_diff_make(&diff, &before->job, &after->job);
    if (rc == 0) {
        fm_buf page = {0};
        fm_render_html_diff(&page, (fm_html_run){&before->job, &before->findings},
                            (fm_html_run){&after->job, &after->findings}, &diff);
        rc = save(path, &page);
    }
    fm_diff_free(&diff);
    return rc;
}
