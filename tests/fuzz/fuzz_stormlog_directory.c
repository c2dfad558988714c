/* Stormlog's sinks and bundles. The same bytes stand for each of a directory's files, and the rows
 * go into rollups as well as the model. */
#include <limits.h>
#include <unistd.h>

#include "formats/readers.h"
#include "formats/rollups.h"
#include "harness.h"
#include "os/file.h"

/* A diagnose bundle, an OOM bundle and a sink. The input's size chooses one. */
static const char *const names[][3] = {
    {"manifest.json", "diagnostic_summary.json", "telemetry_timeline.json"},
    {"manifest.json", "metadata.json", "events.json"},
    {"manifest.json", "segment-000001.jsonl", "segment-000002.jsonl"},
};

static void read_all(const char *directory)
{
    fm_job job = {0};
    if (fm_stormlog_format.read_directory(&job, directory, 32) < 0)
        fm_job_free(&job);
    FM_EACH (session, &job.sessions)
        (*session)->origin = (*session)->path = "fuzz";
    fuzz_report(&job);

    fm_rollups rollups = {.window_ns = FM_SECOND};
    fm_telemetry_visitor visitor = {fm_rollups_add, &rollups, .skip_metadata = true};
    fm_buf text = {0};
    if (fm_telemetry_stream(&rollups.catalog, directory, &visitor) == 0)
        (void)fm_rollups_json(&text, &rollups, NULL);
    fm_buf_free(&text);
    fm_rollups_free(&rollups);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char directory[] = "/tmp/floodmark-fuzz-XXXXXX", paths[3][PATH_MAX];
    if (!mkdtemp(directory))
        abort();
    for (size_t i = 0; i < 3; i++)
        if (fm_path_format(paths[i], "%s/%s", directory, names[size % FM_COUNT(names)][i]) < 0 ||
            fm_file_replace(paths[i], data, size) < 0)
            abort();
    read_all(directory);
    for (size_t i = 0; i < 3; i++)
        unlink(paths[i]);
    rmdir(directory);
    return 0;
}
