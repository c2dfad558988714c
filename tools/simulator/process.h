/* One process's view of CUDA, shared by the runtime (libgpusim.so) and the driver (libcuda.so.1).
 * Functions that return int give a CUDA code. */
#ifndef GPUSIM_PROCESS_H
#define GPUSIM_PROCESS_H

#include "cards.h"

/* The runtime and the driver agree on these numbers. */
enum {
    CUDA_OK = 0,
    CUDA_INVALID_VALUE = 1,
    CUDA_OUT_OF_MEMORY = 2,
    CUDA_NOT_INITIALIZED = 3,
    CUDA_NO_DRIVER = 35,
    CUDA_NO_DEVICE = 100,
    CUDA_INVALID_DEVICE = 101,
    CUDA_NOT_FOUND = 500,
    CUDA_NOT_SUPPORTED = 801,
};

enum {
    SIM_CUDA_VERSION = 13000
};

/* Defines an entry point that ignores its arguments, which every Linux ABI allows. */
#define SIM_RETURNS(name, code)                                                                    \
    SIM_EXPORT int name(void)                                                                      \
    {                                                                                              \
        return code;                                                                               \
    }
#define SIM_NO_OP(name) SIM_RETURNS(name, 0)

/* Defines an entry point whose first argument receives a new opaque handle. */
#define SIM_CREATES(name)                                                                          \
    SIM_EXPORT int name(void **out)                                                                \
    {                                                                                              \
        *out = sim_new_handle();                                                                   \
        return 0;                                                                                  \
    }

/* process.c */

/* Reads CUDA_VISIBLE_DEVICES, once. Fails for good in a child forked after that, as CUDA does. */
SIM_EXPORT int sim_init(void);
/* Like sim_init(), but never initialises. */
SIM_EXPORT int sim_status(void);
SIM_EXPORT int sim_visible_count(void);
SIM_EXPORT int sim_visible_device(sim_device *out, int ordinal);
SIM_EXPORT void sim_visible_uuid(unsigned char out[16], int ordinal, bool of_instance);
void *sim_driver_symbol(const char *name);

/* The calling thread's device. */
SIM_EXPORT int sim_current(void);
SIM_EXPORT void sim_set_current(int ordinal);

SIM_EXPORT bool sim_has_context(int ordinal);
SIM_EXPORT int sim_need_context(int ordinal);
SIM_EXPORT int sim_charge(int ordinal, uint64_t bytes);
SIM_EXPORT void sim_refund(int ordinal, uint64_t bytes);

SIM_EXPORT void *sim_new_handle(void);
SIM_EXPORT const char *sim_error_text(int code);

/* memory.c */

typedef enum {
    SIM_DEVICE_MEMORY, /* charged to its device */
    SIM_POOL_MEMORY,   /* charged through the stream-ordered pool */
    SIM_ADDRESSES,     /* a device range whose memory is charged elsewhere */
    SIM_PINNED_MEMORY,
} sim_kind;

typedef struct {
    char *base;
    size_t size;
    int ordinal;
    sim_kind kind;
} sim_region;

typedef struct {
    uint64_t reserved, reserved_high, used, used_high, release_threshold;
} sim_pool;

SIM_EXPORT int sim_allocate(void **out, size_t size, int ordinal, sim_kind kind);
SIM_EXPORT int sim_release(void *base);
SIM_EXPORT bool sim_find_region(sim_region *out, const void *address);

/* The pool is the caller's until it unlocks. */
sim_pool *sim_pool_lock(int ordinal);
void sim_pool_unlock(void);
void sim_pool_trim(int ordinal, uint64_t keep);

/* properties.c */

SIM_EXPORT int sim_attribute(int *out, int attribute, int ordinal);

/* runtime_device.c */

/* Keeps a failure for cudaGetLastError, and returns `code`. */
int sim_remember(int code);

#endif
