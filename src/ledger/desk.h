/* Where the recorder leaves errands for the agent, and the probe leaves news of the job. */
#pragma once

#include <stdint.h>

enum {
    FM_ERRAND_FREE_CACHES = 1 << 0,
    FM_ERRAND_CACHE_STATE = 1 << 1,
    FM_ERRAND_POOLS = 1 << 2, /* read them, and go on for as long as there are any */
    FM_ERRAND_CENSUS = 1 << 3,
    FM_ERRAND_CELLS = 1 << 4, /* answer the queries */
};

/* What the exception that ended a program was about. */
typedef enum fm_last_error {
    FM_ERROR_UNSEEN, /* there was none, or it does not tell */
    FM_ERROR_HOST_MEMORY,
    FM_ERROR_DEVICE_MEMORY,
    FM_ERROR_OTHER,
} fm_last_error;

/* Only these leave the job: the rest of an environment may hold secrets. */
static const char *const fm_setting_names[] = {
    "PYTORCH_ALLOC_CONF",
    "PYTORCH_CUDA_ALLOC_CONF",
    "PYTORCH_HIP_ALLOC_CONF",
    "PYTORCH_NO_CUDA_MEMORY_CACHING",
    "XLA_CLIENT_MEM_FRACTION",
    "XLA_FLAGS",
    "XLA_PYTHON_CLIENT_ALLOCATOR",
    "XLA_PYTHON_CLIENT_MEM_FRACTION",
    "XLA_PYTHON_CLIENT_PREALLOCATE",
    "TF_FORCE_GPU_ALLOW_GROWTH",
    "TF_GPU_ALLOCATOR",
    "CUPY_GPU_MEMORY_LIMIT",
    "CUDA_MODULE_LOADING",
    "CUDA_VISIBLE_DEVICES",
    "MALLOC_ARENA_MAX",
    "MALLOC_CONF",
    "MALLOC_MMAP_THRESHOLD_",
    "MALLOC_TRIM_THRESHOLD_",
    "PYTHONMALLOC",
};

enum {
    FM_SETTINGS = sizeof fm_setting_names / sizeof *fm_setting_names,
    FM_SETTING_MAX = 256
};

enum {
    FM_QUERIES = 24,
    FM_QUERY_ASKED = 1,
    FM_QUERY_ANSWERED,
};

/* What a notebook cell's line says. `text` holds the cell's name, and then the answer. */
typedef struct fm_shared_query {
    uint32_t state;
    int32_t line;
    char text[240];
} fm_shared_query;

typedef struct fm_shared_desk {
    /* The reader writes these three, and the probe may add an errand. The agent takes them all. */
    uint32_t allowed, errands;
    uint32_t at_exit; /* errands to run when the interpreter exits */

    int32_t killed_child; /* the latest that another's SIGKILL ended, or 0 */
    uint32_t last_error;  /* an fm_last_error */
    int64_t error_ns;     /* when the program ended with it, by the steady clock */

    uint32_t settings_sequence;                 /* odd during an update */
    char settings[FM_SETTINGS][FM_SETTING_MAX]; /* "=" and the value, or "" if it is not set */
    fm_shared_query queries[FM_QUERIES];
} fm_shared_desk;
