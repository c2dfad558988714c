#include "collect/pagemap.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/units.h"
#include "os/file.h"

#define PRESENT (1ULL << 63)
#define NOT_ANON (1ULL << 61)
#define EXCLUSIVE (1ULL << 56)

enum {
    ENTRIES = 2048, /* to a read */
    NEAR = 24,      /* pages: a read costs about as much as so many entries */
};

/* False for what lies before the runs so far, as a mapping can that changed while it was listed. */
static bool follows(const fm_page_runs *runs, fm_page_run run)
{
    return run.first < run.end && (!runs->count || runs->items[runs->count - 1].end <= run.first);
}

static int extend(fm_page_runs *runs, fm_page_run run, uint64_t gap)
{
    fm_page_run *last = runs->count ? &runs->items[runs->count - 1] : NULL;
    if (!last || run.first - last->end > gap)
        return FM_PUSH(runs, run);
    last->end = run.end;
    return 0;
}

int fm_pagemap_mappings(fm_page_runs *out, fm_buf *scratch, const fm_roots *roots, int pid)
{
    char path[PATH_MAX];
    FM_TRY(fm_path_format(path, "%s/%d/maps", roots->proc, pid));
    FM_TRY(fm_file_read(scratch, path, 16 * FM_MIB));
    uint64_t page = (uint64_t)getpagesize();
    out->count = 0;
    for (const char *line = fm_buf_string(scratch), *end; (end = strchr(line, '\n'));
         line = end + 1) {
        char *at;
        fm_page_run run = {.first = strtoull(line, &at, 16) / page};
        run.end = *at == '-' ? strtoull(at + 1, &at, 16) / page : 0;
        /* The RSS leaves hugetlbfs out. What cannot be read is mostly room kept for later. */
        bool wanted = at < end && at[1] == 'r' && !memmem(at, (size_t)(end - at), "hugepage", 8);
        if (wanted && follows(out, run))
            FM_TRY(extend(out, run, 0));
    }
    return 0;
}

int64_t fm_pagemap_span(const fm_page_runs *runs)
{
    uint64_t pages = 0, page = (uint64_t)getpagesize();
    FM_EACH (run, runs)
        pages += run->end - run->first;
    return (int64_t)(FM_MIN(pages, (uint64_t)FM_BYTES_MAX / page) * page);
}

static int count_run(fm_exclusive *out, fm_page_runs *found, fm_page_run run, int fd)
{
    uint64_t entries[ENTRIES];
    int64_t page = getpagesize();
    while (run.first < run.end) {
        size_t size = FM_MIN(run.end - run.first, ENTRIES) * sizeof *entries;
        ssize_t got =
            TEMP_FAILURE_RETRY(pread(fd, entries, size, (off_t)(run.first * sizeof *entries)));
        if (got < 0)
            return fm_fail_errno(FM_EINPUT, "cannot read a process's pagemap");
        for (size_t i = 0; i < (size_t)got / sizeof *entries; i++, run.first++) {
            if ((entries[i] & (PRESENT | EXCLUSIVE)) != (PRESENT | EXCLUSIVE))
                continue;
            *(entries[i] & NOT_ANON ? &out->other : &out->anon) += page;
            if (found && !(entries[i] & NOT_ANON))
                FM_TRY(extend(found, (fm_page_run){run.first, run.first + 1}, NEAR));
        }
        if ((size_t)got < size) /* the process has ended, or the rest is the kernel's */
            break;
    }
    return 0;
}

int fm_pagemap_count(fm_exclusive *out, fm_page_runs *found, const fm_page_runs *runs,
                     const fm_roots *roots, int pid)
{
    char path[PATH_MAX];
    *out = (fm_exclusive){0};
    if (found)
        found->count = 0;
    FM_TRY(fm_path_format(path, "%s/%d/pagemap", roots->proc, pid));
    int fd = open(path, O_RDONLY | O_CLOEXEC), rc = 0;
    if (fd < 0)
        return fm_fail_errno(FM_EINPUT, "cannot read %s", path);
    for (size_t i = 0; rc == 0 && i < runs->count; i++)
        rc = count_run(out, found, runs->items[i], fd);
    fm_file_close(&fd);
    return rc;
}
