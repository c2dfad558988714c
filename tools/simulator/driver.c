/* libcuda.so.1. Unlike the runtime's, its calls fail until CUDA has been initialised. */
#include "process.h"

#define GRANULARITY (2 * SIM_MIB)

/* The start of CUmemAllocationProp. */
typedef struct {
    int type, handle_types, location_type, ordinal;
} allocation_properties;

static int check_device(int ordinal)
{
    sim_device device;
    return sim_visible_device(&device, ordinal);
}

SIM_EXPORT int cuInit(void)
{
    return sim_init();
}

SIM_EXPORT int cuDriverGetVersion(int *out)
{
    *out = SIM_CUDA_VERSION;
    return CUDA_OK;
}

SIM_EXPORT int cuGetErrorString(int code, const char **out)
{
    *out = sim_error_text(code);
    return CUDA_OK;
}

SIM_EXPORT int cuDeviceGetCount(int *out)
{
    *out = sim_visible_count();
    return sim_status();
}

SIM_EXPORT int cuDeviceGet(int *out, int ordinal)
{
    int code = check_device(ordinal);
    if (!code)
        *out = ordinal;
    return code;
}

static int get_uuid(unsigned char out[16], int ordinal, bool of_instance)
{
    int code = check_device(ordinal);
    if (!code)
        sim_visible_uuid(out, ordinal, of_instance);
    return code;
}

SIM_EXPORT int cuDeviceGetUuid(unsigned char out[16], int ordinal)
{
    return get_uuid(out, ordinal, false);
}

SIM_EXPORT int cuDeviceGetUuid_v2(unsigned char out[16], int ordinal)
{
    return get_uuid(out, ordinal, true);
}

SIM_EXPORT int cuDeviceGetAttribute(int *out, int attribute, int ordinal)
{
    return sim_attribute(out, attribute, ordinal);
}

/* Only primary contexts exist. A context's handle is its device's ordinal plus one. */
SIM_EXPORT int cuDevicePrimaryCtxGetState(int ordinal, unsigned *flags, int *active)
{
    *flags = 0;
    *active = sim_has_context(ordinal);
    return check_device(ordinal);
}

SIM_EXPORT int cuDevicePrimaryCtxRetain(intptr_t *out, int ordinal)
{
    int code = check_device(ordinal);
    *out = ordinal + 1;
    return code ? code : sim_need_context(ordinal);
}

SIM_EXPORT int cuCtxGetCurrent(intptr_t *out)
{
    *out = sim_has_context(sim_current()) ? sim_current() + 1 : 0;
    return sim_status();
}

SIM_EXPORT int cuCtxSetCurrent(intptr_t context)
{
    if (context)
        sim_set_current((int)context - 1);
    return sim_status();
}

SIM_EXPORT int cuMemGetAddressRange_v2(void **base, size_t *size, const void *address)
{
    sim_region region;
    if (!sim_find_region(&region, address))
        return CUDA_NOT_FOUND;
    if (base)
        *base = region.base;
    if (size)
        *size = region.size;
    return CUDA_OK;
}

/* Virtual memory management, which PyTorch's expandable segments use. */

SIM_EXPORT int cuMemGetAllocationGranularity(size_t *out)
{
    *out = GRANULARITY;
    return CUDA_OK;
}

SIM_EXPORT int cuMemAddressReserve(void **out, size_t size)
{
    return sim_allocate(out, size, sim_current(), SIM_ADDRESSES);
}

SIM_EXPORT int cuMemAddressFree(void *base)
{
    return sim_release(base);
}

/* The handle is the size, with the ordinal in the bits that the granularity leaves clear. */
SIM_EXPORT int cuMemCreate(uint64_t *out, size_t size, const allocation_properties *properties)
{
    if (!size || size % GRANULARITY)
        return CUDA_INVALID_VALUE;
    *out = size + (uint64_t)properties->ordinal;
    return sim_charge(properties->ordinal, size);
}

SIM_EXPORT int cuMemRelease(uint64_t handle)
{
    sim_refund((int)(handle % GRANULARITY), handle - handle % GRANULARITY);
    return CUDA_OK;
}

SIM_NO_OP(cuMemMap)
SIM_NO_OP(cuMemUnmap)
SIM_NO_OP(cuMemSetAccess)
SIM_NO_OP(cuMemsetD32Async)
SIM_NO_OP(cuStreamWriteValue32)

/* Kernels that PyTorch compiles at run time. */
SIM_CREATES(cuModuleLoad)
SIM_CREATES(cuModuleLoadData)
SIM_CREATES(cuModuleLoadDataEx)
SIM_CREATES(cuModuleGetFunction)
SIM_NO_OP(cuModuleUnload)
SIM_NO_OP(cuFuncSetAttribute)
SIM_NO_OP(cuFuncSetCacheConfig)
SIM_NO_OP(cuLaunchKernel)
SIM_NO_OP(cuLaunchCooperativeKernel)

/* PyTorch needs these to exist. */
#define UNSUPPORTED(name) SIM_RETURNS(name, CUDA_NOT_SUPPORTED)
UNSUPPORTED(cuFuncGetAttribute)
UNSUPPORTED(cuLinkAddData_v2)
UNSUPPORTED(cuLinkComplete)
UNSUPPORTED(cuLinkCreate_v2)
UNSUPPORTED(cuMemExportToShareableHandle)
UNSUPPORTED(cuMemGetAllocationPropertiesFromHandle)
UNSUPPORTED(cuMemImportFromShareableHandle)
UNSUPPORTED(cuMemRetainAllocationHandle)
UNSUPPORTED(cuOccupancyMaxActiveBlocksPerMultiprocessor)
UNSUPPORTED(cuPointerGetAttribute)
UNSUPPORTED(cuTensorMapEncodeTiled)

/* NVRTC calls this without checking that it exists. */
UNSUPPORTED(cuGetExportTable)
