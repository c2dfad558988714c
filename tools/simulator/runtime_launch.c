/* The CUDA runtime: kernels, streams and events. Kernels do nothing, so all work is always done. */
#include "process.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    size_t shared_bytes, constant_bytes, local_bytes;
    int max_threads, registers, ptx_version, binary_version, cache_mode, max_dynamic_shared;
} kernel_attributes;

typedef struct {
    double recorded_at;
} event;

/* Programs register their kernels as they load, before any CUDA call. */
SIM_EXPORT void *__cudaRegisterFatBinary(void)
{
    static void *module;
    return (void *)&module;
}

SIM_NO_OP(__cudaRegisterFatBinaryEnd)
SIM_NO_OP(__cudaUnregisterFatBinary)
SIM_NO_OP(__cudaRegisterFunction)
SIM_NO_OP(__cudaRegisterVar)

SIM_NO_OP(__cudaPushCallConfiguration)
SIM_NO_OP(__cudaPopCallConfiguration)
SIM_CREATES(__cudaGetKernel)
SIM_NO_OP(__cudaLaunchKernel)
SIM_NO_OP(cudaLaunchKernel)
SIM_NO_OP(cudaLaunchKernelExC)
SIM_NO_OP(cudaLaunchCooperativeKernel)
SIM_NO_OP(cudaFuncSetAttribute)
SIM_CREATES(cudaGetSymbolAddress)

SIM_EXPORT int cudaFuncGetAttributes(kernel_attributes *out)
{
    *out = (kernel_attributes){
        .max_threads = 1024,
        .registers = 32,
        .ptx_version = 80,
        .binary_version = 80,
        .max_dynamic_shared = 49152,
    };
    return CUDA_OK;
}

SIM_EXPORT int cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *out)
{
    *out = 2;
    return CUDA_OK;
}

SIM_EXPORT int cudaStreamCreate(void **out)
{
    *out = sim_new_handle();
    return sim_remember(sim_need_context(sim_current()));
}

SIM_EXPORT int cudaStreamCreateWithFlags(void **out) __attribute__((alias("cudaStreamCreate")));
SIM_EXPORT int cudaStreamCreateWithPriority(void **out) __attribute__((alias("cudaStreamCreate")));
SIM_NO_OP(cudaStreamDestroy)
SIM_NO_OP(cudaStreamQuery)
SIM_NO_OP(cudaStreamSynchronize)
SIM_NO_OP(cudaStreamWaitEvent)

SIM_EXPORT int cudaDeviceGetStreamPriorityRange(int *least, int *greatest)
{
    *least = 0;
    *greatest = -5;
    return CUDA_OK;
}

SIM_EXPORT int cudaStreamGetPriority(void *stream, int *out)
{
    (void)stream;
    *out = 0;
    return CUDA_OK;
}

SIM_EXPORT int cudaLaunchHostFunc(void *stream, void (*function)(void *), void *data)
{
    (void)stream;
    function(data);
    return CUDA_OK;
}

SIM_EXPORT int cudaStreamAddCallback(void *stream, void (*function)(void *, int, void *),
                                     void *data)
{
    function(stream, CUDA_OK, data);
    return CUDA_OK;
}

/* Graphs are not simulated, so no stream is ever capturing. */
SIM_EXPORT int cudaStreamIsCapturing(void *stream, int *out)
{
    (void)stream;
    *out = 0;
    return CUDA_OK;
}

SIM_EXPORT int cudaStreamGetCaptureInfo(void *stream, int *out)
    __attribute__((alias("cudaStreamIsCapturing")));
SIM_RETURNS(cudaStreamBeginCapture, sim_remember(CUDA_NOT_SUPPORTED))
SIM_NO_OP(cudaThreadExchangeStreamCaptureMode)

SIM_EXPORT int cudaEventCreate(event **out)
{
    *out = calloc(1, sizeof **out);
    return sim_remember(*out ? CUDA_OK : CUDA_OUT_OF_MEMORY);
}

SIM_EXPORT int cudaEventCreateWithFlags(event **out) __attribute__((alias("cudaEventCreate")));
SIM_EXPORT int cudaIpcOpenEventHandle(event **out) __attribute__((alias("cudaEventCreate")));

SIM_EXPORT int cudaIpcGetEventHandle(char out[64])
{
    memset(out, 0, 64);
    return CUDA_OK;
}

SIM_EXPORT int cudaEventDestroy(event *self)
{
    free(self);
    return CUDA_OK;
}

SIM_EXPORT int cudaEventRecord(event *self)
{
    self->recorded_at = sim_now();
    return CUDA_OK;
}

SIM_EXPORT int cudaEventRecordWithFlags(event *self) __attribute__((alias("cudaEventRecord")));

SIM_EXPORT int cudaEventElapsedTime(float *milliseconds, const event *start, const event *end)
{
    *milliseconds = (float)((end->recorded_at - start->recorded_at) * 1e3);
    return CUDA_OK;
}

SIM_NO_OP(cudaEventQuery)
SIM_NO_OP(cudaEventSynchronize)
