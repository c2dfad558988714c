/* What the C tests share: cmocka, and a scratch directory for each test. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if ((call) < 0)                                                                            \
            fail_msg("%s: %s", #call, fm_error_message());                                         \
    } while (0)

/* Registers a test whose `*state` is the path of an empty directory. */
#define scratch_test(f) cmocka_unit_test_setup_teardown(f, scratch_create, scratch_remove)
int scratch_create(void **state);
int scratch_remove(void **state);

/* "directory/name". The result lasts for the next seven calls. */
const char *scratch_path(const char *directory, const char *name);

/* Writes a file in place, creating its parents. */
void scratch_write(const char *directory, const char *name, const char *text);

/* A seeded generator for property tests. */
uint64_t random_next(uint64_t *seed);
