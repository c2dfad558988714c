/* Address ranges. They are mapped by raw system call and listed in a static table, so that a
 * profiler that wraps mmap and malloc does not take device memory for host memory. */
#include "process.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define POOL_STEP (32 * SIM_MIB)

static sim_region regions[1 << 16];
static size_t region_count;
static sim_pool pools[SIM_MAX_CARDS];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static uint64_t round_to_step(uint64_t bytes)
{
    return (bytes + POOL_STEP - 1) / POOL_STEP * POOL_STEP;
}

static int take_from_pool(int ordinal, uint64_t bytes)
{
    sim_pool *pool = &pools[ordinal];
    if (bytes > SIM_MAX_MIB * SIM_MIB)
        return CUDA_OUT_OF_MEMORY;
    uint64_t needed = round_to_step(pool->used + bytes);
    if (needed > pool->reserved) {
        int code = sim_charge(ordinal, needed - pool->reserved);
        if (code)
            return code;
        pool->reserved = needed;
    }
    pool->used += bytes;
    if (pool->used > pool->used_high)
        pool->used_high = pool->used;
    if (pool->reserved > pool->reserved_high)
        pool->reserved_high = pool->reserved;
    return CUDA_OK;
}

void sim_pool_trim(int ordinal, uint64_t keep)
{
    sim_pool *pool = &pools[ordinal];
    if (keep >= pool->reserved)
        return;
    keep = round_to_step(keep > pool->used ? keep : pool->used);
    sim_refund(ordinal, pool->reserved - keep);
    pool->reserved = keep;
}

sim_pool *sim_pool_lock(int ordinal)
{
    pthread_mutex_lock(&mutex);
    return &pools[ordinal];
}

void sim_pool_unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

static int charge(const sim_region *region)
{
    if (region->kind == SIM_DEVICE_MEMORY)
        return sim_charge(region->ordinal, region->size);
    return region->kind == SIM_POOL_MEMORY ? take_from_pool(region->ordinal, region->size) : 0;
}

static void refund(const sim_region *region)
{
    if (region->kind == SIM_DEVICE_MEMORY) {
        sim_refund(region->ordinal, region->size);
    } else if (region->kind == SIM_POOL_MEMORY) {
        pools[region->ordinal].used -= region->size;
        sim_pool_trim(region->ordinal, pools[region->ordinal].release_threshold);
    }
}

static int add_region(void **out, sim_region region)
{
    int code = region_count < SIM_COUNT(regions) ? charge(&region) : CUDA_OUT_OF_MEMORY;
    if (code)
        return code;
    /* Pinned memory is resident from the start. */
    bool pinned = region.kind == SIM_PINNED_MEMORY;
    long protection = pinned ? PROT_READ | PROT_WRITE : PROT_NONE;
    long flags = MAP_ANONYMOUS | (pinned ? MAP_SHARED | MAP_POPULATE : MAP_PRIVATE | MAP_NORESERVE);
    region.base = (char *)syscall(SYS_mmap, NULL, region.size, protection, flags, -1L, 0L);
    if (region.base == MAP_FAILED) {
        refund(&region);
        return CUDA_OUT_OF_MEMORY;
    }
    regions[region_count++] = region;
    *out = region.base;
    return CUDA_OK;
}

int sim_allocate(void **out, size_t size, int ordinal, sim_kind kind)
{
    *out = NULL;
    int code = sim_need_context(ordinal);
    if (code || !size)
        return code;
    pthread_mutex_lock(&mutex);
    code = add_region(out, (sim_region){NULL, size, ordinal, kind});
    pthread_mutex_unlock(&mutex);
    return code;
}

static sim_region *region_holding(const void *address)
{
    for (size_t i = region_count; i-- > 0;)
        if ((uintptr_t)address - (uintptr_t)regions[i].base < regions[i].size)
            return &regions[i];
    return NULL;
}

int sim_release(void *base)
{
    /* Also keeps a forked child off the mutex, which it may have inherited locked. */
    int code = sim_status();
    if (code)
        return code;
    pthread_mutex_lock(&mutex);
    sim_region *region = region_holding(base);
    if (region && region->base == base) {
        syscall(SYS_munmap, region->base, region->size);
        refund(region);
        *region = regions[--region_count];
    } else {
        code = CUDA_INVALID_VALUE;
    }
    pthread_mutex_unlock(&mutex);
    return code;
}

bool sim_find_region(sim_region *out, const void *address)
{
    if (sim_status() != CUDA_OK)
        return false;
    pthread_mutex_lock(&mutex);
    const sim_region *region = region_holding(address);
    if (region)
        *out = *region;
    pthread_mutex_unlock(&mutex);
    return region != NULL;
}
