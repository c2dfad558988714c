/* The out-of-memory messages of PyTorch, JAX, TensorFlow, CuPy, NumPy, Python and others. */
#pragma once

#include <stddef.h>

#include "base/units.h"

typedef enum fm_oom_backend {
    FM_OOM_CUDA,
    FM_OOM_HIP,
    FM_OOM_XPU,
    FM_OOM_MPS,
    FM_OOM_CPU,
    FM_OOM_XLA,
    FM_OOM_TENSORFLOW,
    FM_OOM_CUPY,
    FM_OOM_NPU,
    FM_OOM_VLLM,
} fm_oom_backend;

#define FM_OOM_PROCESSES 16

/* Sizes are bytes, as rounded in the message, or FM_UNKNOWN where it does not say. */
typedef struct fm_oom_message {
    fm_oom_backend backend;
    bool fatal;   /* false for a warning, after which the library carries on */
    bool on_host; /* it was not a device's memory that ran out */
    bool on_tpu;
    bool gave_up;  /* a warning that comes with a refusal, and so may give an error its size */
    bool shaped;   /* the size is worked out from a tensor's shape */
    bool enormous; /* the request was too large to state */
    size_t offset; /* where in the text it starts */
    int device;
    int64_t tried;
    int64_t capacity, free; /* of the device */
    int64_t allocated;
    int64_t reserved, reserved_unallocated; /* with one and `allocated`, the other is worked out */
    int64_t private_pools;
    int64_t this_process; /* all that it has on the device */
    int64_t other;        /* under MPS, what is not the allocator's */
    int64_t limit;        /* a cap that the job set */
    struct {
        int pid;
        int64_t bytes;
    } processes[FM_OOM_PROCESSES]; /* the first of those listed by pid; one may be this one */
    size_t process_count;
} fm_oom_message;

/* Whether `text` holds such a message, and if so what the first says. It may be wrapped over lines.
 * An exception's type counts as part of it: "MemoryError". Allocates nothing. */
bool fm_oom_message_parse(fm_oom_message *out, const char *text);

/* "cuda", "hip", "xpu", "mps", "cpu", "xla", "tensorflow", "cupy", "npu" or "vllm". */
const char *fm_oom_backend_name(fm_oom_backend backend);
