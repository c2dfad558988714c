/* A pool that keeps one copy of each string until it is freed. A zeroed one is empty. */
#pragma once

#include "base/map.h"
#include "base/vec.h"

typedef struct fm_pool {
    FM_VEC(char *) all;
    fm_map by_hash;
} fm_pool;

/* Sets `*out` to the pool's copy, so equal strings have equal addresses. NULL gives NULL. */
int fm_pool_keep(const char **out, fm_pool *pool, const char *text);
/* The same for `size` bytes, or those before a NUL among them. */
int fm_pool_keep_sized(const char **out, fm_pool *pool, const char *text, size_t size);
void fm_pool_free(fm_pool *pool);
