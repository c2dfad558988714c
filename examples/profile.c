/* Runs a command and prints its report, through the C API.
 *
 *     cc profile.c $(pkg-config --cflags --libs floodmark) -o profile
 *     ./profile python train.py
 */
#include <floodmark.h>

int main(int argc, char **argv)
{
    (void)argc;
    fm_result *result = NULL;
    fm_report *report = NULL;
    int rc = fm_run(&result, argv + 1, NULL);
    if (rc == 0) {
        const char *path = fm_result_path(result);
        fm_read_options from = FM_OPTIONS(fm_read_options);
        from.paths = &path;
        from.path_count = 1;
        rc = fm_report_open(&report, &from);
    }
    if (rc == 0)
        rc = fm_report_write(stdout, report, NULL);
    if (rc < 0)
        fprintf(stderr, "%s\n", fm_error_message());
    fm_report_free(report);
    fm_result_free(result);
    return rc < 0;
}
