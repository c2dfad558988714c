#include "support.h"

#include <stdlib.h>
#include <string.h>

static void the_public_api_writes_a_page(void **state)
{
    scratch_write(*state, "job.dat",
                  "CMDLINE job </script>\nMEM 1.0 1700000000.0\nMEM 3.0 1700000001.0\n");
    const char *path = scratch_path(*state, "job.dat");
    fm_read_options from = {.size = sizeof from, .paths = &path, .path_count = 1};
    fm_write_options how = {.size = sizeof how, .format = FM_FORMAT_HTML};
    fm_report *report;
    char *page;
    size_t size;
    FILE *out = open_memstream(&page, &size);
    assert_ok(fm_report_open(&report, &from));
    assert_ok(fm_report_write(out, report, &how));
    fclose(out);
    assert_ptr_equal(strstr(page, "<!doctype html>"), page);
    assert_non_null(strstr(page, "\"title\":\"job \\u003c/script>\""));
    assert_non_null(strstr(page, "\"peak\":3145728,"));
    fm_report_free(report);
    free(page);
}

int main(void)
{
    const struct CMUnitTest tests[] = {scratch_test(the_public_api_writes_a_page)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
