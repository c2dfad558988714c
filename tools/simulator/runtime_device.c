/* The CUDA runtime: errors, versions and devices. */
#include "process.h"

#include <stdio.h>

static _Thread_local int last_error;

int sim_remember(int code)
{
    if (code)
        last_error = code;
    return code;
}

SIM_EXPORT int cudaPeekAtLastError(void)
{
    return last_error;
}

SIM_EXPORT int cudaGetLastError(void)
{
    int code = last_error;
    last_error = CUDA_OK;
    return code;
}

SIM_EXPORT const char *cudaGetErrorString(int code)
{
    return sim_error_text(code);
}

SIM_EXPORT const char *cudaGetErrorName(int code)
{
    return sim_error_text(code);
}

SIM_EXPORT int cudaDriverGetVersion(int *out)
{
    *out = SIM_CUDA_VERSION;
    return CUDA_OK;
}

SIM_EXPORT int cudaRuntimeGetVersion(int *out)
{
    return cudaDriverGetVersion(out);
}

SIM_EXPORT int cudaGetDriverEntryPointByVersion(const char *name, void **out, unsigned version,
                                                unsigned long long flags, int *not_found)
{
    (void)version, (void)flags;
    char newer[128];
    snprintf(newer, sizeof newer, "%s_v2", name);
    *out = sim_driver_symbol(newer);
    if (!*out)
        *out = sim_driver_symbol(name);
    if (not_found)
        *not_found = !*out;
    return CUDA_OK;
}

SIM_EXPORT int cudaGetDeviceCount(int *out)
{
    int code = sim_init();
    *out = sim_visible_count();
    return sim_remember(code);
}

SIM_EXPORT int cudaGetDevice(int *out)
{
    *out = sim_current();
    return sim_remember(sim_init());
}

/* Since CUDA 12 this creates the context, which is how jobs leave stray ones. */
SIM_EXPORT int cudaSetDevice(int ordinal)
{
    int code = sim_need_context(ordinal);
    if (!code)
        sim_set_current(ordinal);
    return sim_remember(code);
}

SIM_EXPORT int cudaDeviceSynchronize(void)
{
    return sim_remember(sim_need_context(sim_current()));
}

SIM_EXPORT int cudaDeviceGetPCIBusId(char *out, int size, int ordinal)
{
    sim_init();
    sim_device device;
    int code = sim_visible_device(&device, ordinal);
    if (!code)
        snprintf(out, (size_t)size, "0000:%02X:00.0", SIM_FIRST_PCI_BUS + device.card);
    return sim_remember(code);
}

SIM_EXPORT int cudaDeviceCanAccessPeer(int *out, int ordinal, int peer)
{
    *out = ordinal != peer;
    return CUDA_OK;
}

SIM_NO_OP(cudaDeviceEnablePeerAccess)
SIM_NO_OP(cudaProfilerStart)
SIM_NO_OP(cudaProfilerStop)
