#include "support.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "os/file.h"

int scratch_create(void **state)
{
    char pattern[] = "/tmp/floodmark-test-XXXXXX";
    *state = mkdtemp(pattern) ? strdup(pattern) : NULL;
    return *state ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

int scratch_remove(void **state)
{
    int rc = nftw(*state, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return rc;
}

const char *scratch_path(const char *directory, const char *name)
{
    static char paths[8][PATH_MAX];
    static unsigned next;
    char *path = paths[next++ % 8];
    assert_true(snprintf(path, PATH_MAX, "%s/%s", directory, name) < PATH_MAX);
    return path;
}

void scratch_write(const char *directory, const char *name, const char *text)
{
    char path[PATH_MAX];
    assert_true(snprintf(path, sizeof path, "%s/%s", directory, name) < PATH_MAX);
    char *slash = strrchr(path, '/');
    *slash = '\0';
    assert_ok(fm_directory_create(path));
    *slash = '/';
    FILE *file = fopen(path, "we");
    if (!file) {
        fail_msg("cannot write %s", path);
        return;
    }
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

uint64_t random_next(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (*seed ^ (*seed >> 29)) >> 8;
}
