/* The CUDA runtime: allocation, copies and sharing. Device memory has no contents. */
#include "process.h"

#include <string.h>

enum {
    COPY_HOST_TO_HOST = 0,
    COPY_DEVICE_TO_HOST = 2,
    COPY_INFERRED = 4
};

enum {
    POINTER_UNREGISTERED,
    POINTER_HOST,
    POINTER_DEVICE
};

enum {
    POOL_RELEASE_THRESHOLD = 4,
    POOL_RESERVED,
    POOL_RESERVED_HIGH,
    POOL_USED,
    POOL_USED_HIGH
};

typedef struct {
    int type, ordinal;
    const void *on_device, *on_host;
} pointer_attributes;

typedef struct {
    uint64_t size, unused[7];
} ipc_handle;

SIM_EXPORT int cudaMalloc(void **out, size_t size)
{
    return sim_remember(sim_allocate(out, size, sim_current(), SIM_DEVICE_MEMORY));
}

SIM_EXPORT int cudaMallocAsync(void **out, size_t size)
{
    return sim_remember(sim_allocate(out, size, sim_current(), SIM_POOL_MEMORY));
}

SIM_EXPORT int cudaHostAlloc(void **out, size_t size)
{
    return sim_remember(sim_allocate(out, size, sim_current(), SIM_PINNED_MEMORY));
}

SIM_EXPORT int cudaMallocHost(void **out, size_t size)
{
    return cudaHostAlloc(out, size);
}

/* cudaFree(NULL) is the customary way to create a context. */
SIM_EXPORT int cudaFree(void *base)
{
    return sim_remember(base ? sim_release(base) : sim_need_context(sim_current()));
}

SIM_EXPORT int cudaFreeAsync(void *base) __attribute__((alias("cudaFree")));
SIM_EXPORT int cudaFreeHost(void *base) __attribute__((alias("cudaFree")));
SIM_EXPORT int cudaIpcCloseMemHandle(void *base) __attribute__((alias("cudaFree")));

SIM_EXPORT int cudaMemGetInfo(size_t *available, size_t *total)
{
    sim_device device;
    int code = sim_need_context(sim_current());
    if (!code)
        code = sim_visible_device(&device, sim_current());
    if (code)
        return sim_remember(code);
    *total = sim_device_capacity(device);
    uint64_t used = sim_device_used(device);
    *available = used < *total ? *total - used : 0;
    return CUDA_OK;
}

SIM_EXPORT int cudaPointerGetAttributes(pointer_attributes *out, const void *address)
{
    sim_region region;
    if (!sim_find_region(&region, address))
        *out = (pointer_attributes){POINTER_UNREGISTERED, -2, NULL, address};
    else if (region.kind == SIM_PINNED_MEMORY)
        *out = (pointer_attributes){POINTER_HOST, region.ordinal, address, address};
    else
        *out = (pointer_attributes){POINTER_DEVICE, region.ordinal, address, NULL};
    return CUDA_OK;
}

static bool on_device(const void *address)
{
    sim_region region;
    return sim_find_region(&region, address) && region.kind != SIM_PINNED_MEMORY;
}

SIM_EXPORT int cudaMemcpy(void *to, const void *from, size_t size, int direction)
{
    if (direction == COPY_INFERRED && !on_device(to))
        direction = on_device(from) ? COPY_DEVICE_TO_HOST : COPY_HOST_TO_HOST;
    if (size && direction == COPY_HOST_TO_HOST)
        memmove(to, from, size);
    else if (size && direction == COPY_DEVICE_TO_HOST)
        memset(to, 0, size);
    return CUDA_OK;
}

SIM_EXPORT int cudaMemcpyAsync(void *to, const void *from, size_t size, int direction)
    __attribute__((alias("cudaMemcpy")));

SIM_NO_OP(cudaMemcpyPeerAsync)
SIM_NO_OP(cudaMemcpyToSymbol)
SIM_NO_OP(cudaMemset)
SIM_NO_OP(cudaMemsetAsync)
SIM_NO_OP(cudaHostRegister)
SIM_NO_OP(cudaHostUnregister)

SIM_EXPORT int cudaIpcGetMemHandle(ipc_handle *out, const void *base)
{
    sim_region region;
    if (!sim_find_region(&region, base))
        return sim_remember(CUDA_INVALID_VALUE);
    /* The address makes handles differ, since importers cache by them. */
    *out = (ipc_handle){region.size, {(uintptr_t)region.base}};
    return CUDA_OK;
}

/* Shared memory stays charged to the process that allocated it. */
SIM_EXPORT int cudaIpcOpenMemHandle(void **out, ipc_handle handle)
{
    return sim_remember(sim_allocate(out, handle.size, sim_current(), SIM_ADDRESSES));
}

/* A pool's handle is its device's ordinal plus one. */
SIM_EXPORT int cudaDeviceGetDefaultMemPool(intptr_t *out, int ordinal)
{
    sim_init();
    sim_device device;
    *out = ordinal + 1;
    return sim_remember(sim_visible_device(&device, ordinal));
}

static uint64_t *pool_field(sim_pool *pool, int attribute)
{
    switch (attribute) {
    case POOL_RELEASE_THRESHOLD:
        return &pool->release_threshold;
    case POOL_RESERVED:
        return &pool->reserved;
    case POOL_RESERVED_HIGH:
        return &pool->reserved_high;
    case POOL_USED:
        return &pool->used;
    case POOL_USED_HIGH:
        return &pool->used_high;
    default:
        return NULL;
    }
}

SIM_EXPORT int cudaMemPoolGetAttribute(intptr_t handle, int attribute, uint64_t *out)
{
    const uint64_t *field = pool_field(sim_pool_lock((int)handle - 1), attribute);
    if (field)
        *out = *field;
    sim_pool_unlock();
    return sim_remember(field ? CUDA_OK : CUDA_NOT_SUPPORTED);
}

SIM_EXPORT int cudaMemPoolSetAttribute(intptr_t handle, int attribute, const uint64_t *value)
{
    sim_pool *pool = sim_pool_lock((int)handle - 1);
    if (attribute == POOL_RELEASE_THRESHOLD)
        pool->release_threshold = *value;
    else if (attribute == POOL_RESERVED_HIGH)
        pool->reserved_high = pool->reserved;
    else if (attribute == POOL_USED_HIGH)
        pool->used_high = pool->used;
    sim_pool_unlock();
    return CUDA_OK;
}

SIM_EXPORT int cudaMemPoolTrimTo(intptr_t handle, size_t keep)
{
    sim_pool_lock((int)handle - 1);
    sim_pool_trim((int)handle - 1, keep);
    sim_pool_unlock();
    return CUDA_OK;
}

SIM_EXPORT int cudaDeviceGetGraphMemAttribute(int ordinal, int attribute, uint64_t *out)
{
    (void)ordinal, (void)attribute;
    *out = 0;
    return CUDA_OK;
}

SIM_NO_OP(cudaDeviceSetGraphMemAttribute)
SIM_NO_OP(cudaMemPoolSetAccess)
