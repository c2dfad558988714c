/* What a card says about itself: compute capability 8.0, with an A100's limits. On later cards
 * PyTorch prefers cuDNN for attention, which is not simulated. */
#include "process.h"

#include <string.h>

/* Byte offsets in CUDA 13's cudaDeviceProp. */
enum {
    PROPERTIES_SIZE = 1008,
    UUID_OFFSET = 256,
    TOTAL_MEMORY_OFFSET = 288,
    PCI_BUS_OFFSET = 568,
    PCI_BUS_ATTRIBUTE = 33,
};

typedef struct {
    int attribute; /* cudaDeviceAttr, which the driver numbers alike */
    int offset;    /* 0 when it is no property */
    int value;     /* the upper half of a size_t field stays zero */
} property;

static const property properties[] = {
    {1, 320, 1024},      /* threads per block */
    {2, 324, 1024},      /* block x */
    {3, 328, 1024},      /* block y */
    {4, 332, 64},        /* block z */
    {5, 336, INT_MAX},   /* grid x */
    {6, 340, 65535},     /* grid y */
    {7, 344, 65535},     /* grid z */
    {8, 296, 49152},     /* shared memory per block */
    {9, 352, 65536},     /* constant memory */
    {10, 308, 32},       /* warp size */
    {11, 312, INT_MAX},  /* pitch */
    {12, 304, 65536},    /* registers per block */
    {13, 0, 1410000},    /* clock, kHz */
    {14, 368, 512},      /* texture alignment */
    {16, 384, 108},      /* multiprocessors */
    {19, 392, 1},        /* can map host memory */
    {31, 560, 1},        /* concurrent kernels */
    {36, 0, 1215000},    /* memory clock, kHz */
    {37, 592, 5120},     /* memory bus width */
    {38, 596, 40 << 20}, /* L2 cache */
    {39, 604, 2048},     /* threads per multiprocessor */
    {41, 588, 1},        /* unified addressing */
    {75, 360, 8},        /* compute capability, major */
    {78, 608, 1},        /* stream priorities */
    {81, 624, 167936},   /* shared memory per multiprocessor */
    {82, 632, 65536},    /* registers per multiprocessor */
    {95, 668, 1},        /* cooperative launch */
    {97, 672, 166912},   /* shared memory per block, opted in */
    {99, 704, 1},        /* host registration */
    {102, 0, 1},         /* virtual memory management */
    {106, 688, 32},      /* blocks per multiprocessor */
    {115, 720, 1},       /* memory pools */
};

int sim_attribute(int *out, int attribute, int ordinal)
{
    sim_device device;
    int code = sim_visible_device(&device, ordinal);
    if (code)
        return code;
    *out = attribute == PCI_BUS_ATTRIBUTE ? SIM_FIRST_PCI_BUS + device.card : 0;
    for (size_t i = 0; i < SIM_COUNT(properties); i++)
        if (properties[i].attribute == attribute)
            *out = properties[i].value;
    return CUDA_OK;
}

SIM_EXPORT int cudaDeviceGetAttribute(int *out, int attribute, int ordinal)
{
    sim_init();
    return sim_remember(sim_attribute(out, attribute, ordinal));
}

SIM_EXPORT int cudaGetDeviceProperties(unsigned char *out, int ordinal)
{
    sim_init();
    sim_device device;
    int code = sim_visible_device(&device, ordinal);
    if (code)
        return sim_remember(code);
    memset(out, 0, PROPERTIES_SIZE);
    memcpy(out, SIM_CARD_NAME, sizeof SIM_CARD_NAME);
    sim_device_uuid(out + UUID_OFFSET, device);
    uint64_t total = sim_device_capacity(device);
    memcpy(out + TOTAL_MEMORY_OFFSET, &total, sizeof total);
    int bus = SIM_FIRST_PCI_BUS + device.card;
    memcpy(out + PCI_BUS_OFFSET, &bus, sizeof bus);
    for (size_t i = 0; i < SIM_COUNT(properties); i++)
        if (properties[i].offset)
            memcpy(out + properties[i].offset, &properties[i].value, sizeof(int));
    return CUDA_OK;
}
