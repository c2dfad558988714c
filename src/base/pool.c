#include "base/pool.h"

#include <string.h>

int fm_pool_keep_sized(const char **out, fm_pool *pool, const char *text, size_t size)
{
    size = strnlen(text, size);
    uint64_t key = fm_map_hash(text, size, 0);
    for (uint32_t i; (i = fm_map_get(&pool->by_hash, key)) != FM_NONE; key++) {
        const char *kept = pool->all.items[i];
        if (strncmp(kept, text, size) == 0 && !kept[size]) {
            *out = kept;
            return 0;
        }
    }
    FM_TRY(FM_RESERVE(&pool->all, pool->all.count + 1));
    char *copy = strndup(text, size);
    if (!copy || fm_map_put(&pool->by_hash, key, (uint32_t)pool->all.count) < 0) {
        free(copy);
        return fm_fail_memory();
    }
    *out = pool->all.items[pool->all.count++] = copy;
    return 0;
}

int fm_pool_keep(const char **out, fm_pool *pool, const char *text)
{
    if (text)
        return fm_pool_keep_sized(out, pool, text, strlen(text));
    *out = NULL;
    return 0;
}

void fm_pool_free(fm_pool *pool)
{
    FM_EACH (text, &pool->all)
        free(*text);
    FM_RELEASE(&pool->all);
    fm_map_free(&pool->by_hash);
}
