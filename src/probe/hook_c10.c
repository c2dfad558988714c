/* c10::reportMemoryUsageToProfiler and c10::reportOutOfMemoryToProfiler. Each call goes on to the
 * original, which torch.profiler depends on. */
#include "probe/c10.h"
#include "probe/host.h"
#include "probe/library.h"

/* PyTorch 1.13 has signed totals where later releases have unsigned ones. */
#define USAGE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define USAGE_SIGNED "_ZN3c1027reportMemoryUsageToProfilerEPvlllNS_6DeviceE"
#define REFUSAL "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"
#define REFUSAL_SIGNED "_ZN3c1027reportOutOfMemoryToProfilerElllNS_6DeviceE"

typedef void usage_hook(void *block, int64_t bytes, int64_t allocated, int64_t reserved,
                        fm_c10_device device);
typedef void refusal_hook(int64_t bytes, int64_t allocated, int64_t reserved, fm_c10_device device);

static void *original(void **known, const char *name)
{
    void *function = __atomic_load_n(known, __ATOMIC_RELAXED);
    if (!function) {
        function = fm_library_function(name, NULL, FM_SEARCH_AFTER_US);
        __atomic_store_n(known, function, __ATOMIC_RELAXED);
    }
    return function;
}

#define DEFINE_USAGE_HOOK(name, symbol)                                                            \
    FM_EXPORT usage_hook name __asm__(symbol);                                                     \
    void name(void *block, int64_t bytes, int64_t allocated, int64_t reserved,                     \
              fm_c10_device device)                                                                \
    {                                                                                              \
        static void *known;                                                                        \
        fm_c10_change(block, bytes, (fm_totals){allocated, reserved}, device, FM_CALLER);          \
        usage_hook *next = original(&known, symbol);                                               \
        if (next)                                                                                  \
            next(block, bytes, allocated, reserved, device);                                       \
    }

#define DEFINE_REFUSAL_HOOK(name, symbol)                                                          \
    FM_EXPORT refusal_hook name __asm__(symbol);                                                   \
    void name(int64_t bytes, int64_t allocated, int64_t reserved, fm_c10_device device)            \
    {                                                                                              \
        static void *known;                                                                        \
        fm_c10_refuse(bytes, (fm_totals){allocated, reserved}, device, FM_CALLER);                 \
        refusal_hook *next = original(&known, symbol);                                             \
        if (next)                                                                                  \
            next(bytes, allocated, reserved, device);                                              \
    }

DEFINE_USAGE_HOOK(fm_hook_usage, USAGE)
DEFINE_USAGE_HOOK(fm_hook_usage_signed, USAGE_SIGNED)
DEFINE_REFUSAL_HOOK(fm_hook_refusal, REFUSAL)
DEFINE_REFUSAL_HOOK(fm_hook_refusal_signed, REFUSAL_SIGNED)
