/* `report --plot`. The library reads and downsamples, and Matplotlib draws where there is one. */
#include <string.h>
#include <strings.h>

#include "api/report.h"
#include "cli/cli.h"
#include "os/file.h"
#include "os/python.h"
#include "render/picture.h"

enum {
    CANNOT_DRAW = 3,  /* as in floodmark._plots.report */
    CANNOT_RUN = 126, /* this and the next: a version manager's shim that found no Python */
    NOT_FOUND = 127,
};

/* The current directory may hold any json.py, so it is not searched. */
static const char program[] = "import sys\n"
                              "sys.path[:] = filter(None, sys.path)\n"
                              "try:\n"
                              "    from floodmark._plots.report import main\n"
                              "except ImportError:\n"
                              "    sys.exit(3)\n"
                              "sys.exit(main(sys.argv[1]))\n";

static bool ends_in(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

bool cli_is_picture(const char *path)
{
    return ends_in(path, ".png") || ends_in(path, ".svg") || ends_in(path, ".pdf");
}

static int draw_plainly(const char *path, const fm_report *report)
{
    static const char install[] = "pip install 'floodmark[plot]'";
    if (!ends_in(path, ".png")) {
        fprintf(stderr, "floodmark: only .png can be drawn without Matplotlib: %s\n", install);
        return EXIT_USAGE;
    }
    fm_buf picture = {0};
    int rc = fm_render_png(&picture, &report->job, &report->findings);
    rc = rc < 0 ? rc : fm_file_replace(path, picture.data, picture.size);
    fm_buf_free(&picture);
    if (rc < 0)
        return cli_failure(rc);
    fprintf(stderr, "floodmark: drew a plain picture. For a finer one, with phases: %s\n", install);
    return 0;
}

int cli_plot(const char *path, const fm_report *report)
{
    fm_buf data = {0};
    int status = 0;
    int rc = fm_render_plot_data(&data, &report->job, &report->findings);
    rc = rc < 0 ? rc : fm_python_run(&status, program, path, &data);
    fm_buf_free(&data);
    if (rc == FM_EABSENT || status == CANNOT_DRAW || status == CANNOT_RUN || status == NOT_FOUND)
        return draw_plainly(path, report);
    return rc < 0 ? cli_failure(rc) : status;
}
