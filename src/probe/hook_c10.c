/* c10::reportMemoryUsageToProfiler and c10::reportOutOfMemoryToProfiler. Each call goes on to the
 * original, which torch.profiler depends on. */
#include "probe/access.h"
#include "probe/host.h"
#include "probe/library.h"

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
    FM_EXPORT fm_c10_usage_hook name __asm__(symbol);                                              \
    void name(void *block, int64_t bytes, int64_t allocated, int64_t reserved,                     \
              fm_c10_device device)                                                                \
    {                                                                                              \
        static void *known;                                                                        \
        fm_c10_change(block, bytes, (fm_totals){allocated, reserved}, device, FM_CALLER);          \
        fm_c10_usage_hook *next = original(&known, symbol);                                        \
        if (next)                                                                                  \
            next(block, bytes, allocated, reserved, device);                                       \
    }

#define DEFINE_REFUSAL_HOOK(name, symbol)                                                          \
    FM_EXPORT fm_c10_refusal_hook name __asm__(symbol);                                            \
    void name(int64_t bytes, int64_t allocated, int64_t reserved, fm_c10_device device)            \
    {                                                                                              \
        static void *known;                                                                        \
        fm_c10_refuse(bytes, (fm_totals){allocated, reserved}, device, FM_CALLER);                 \
        fm_c10_refusal_hook *next = original(&known, symbol);                                      \
        if (next)                                                                                  \
            next(bytes, allocated, reserved, device);                                              \
    }

DEFINE_USAGE_HOOK(fm_hook_usage, FM_C10_USAGE)
DEFINE_USAGE_HOOK(fm_hook_usage_signed, FM_C10_USAGE_SIGNED)
DEFINE_REFUSAL_HOOK(fm_hook_refusal, FM_C10_REFUSAL)
DEFINE_REFUSAL_HOOK(fm_hook_refusal_signed, FM_C10_REFUSAL_SIGNED)

FM_EXPORT const fm_access *fm_hook_access(void) __asm__(FM_ACCESS_FUNCTION);
const fm_access *fm_hook_access(void)
{
    return &fm_own_access;
}
