/* cuDNN's older convolution and batch normalisation calls, computing nothing. The launcher tells
 * PyTorch to use them. They ask for no workspace, so a real card's peak is higher. */
#include "process.h"

typedef struct {
    int algorithm, status;
    float milliseconds;
    size_t workspace_bytes;
    int deterministic, math_type, reserved[3];
} performance;

SIM_CREATES(cudnnCreate)
SIM_NO_OP(cudnnDestroy)
SIM_NO_OP(cudnnSetStream)

#define DESCRIPTOR(kind)                                                                           \
    SIM_CREATES(cudnnCreate##kind##Descriptor)                                                     \
    SIM_NO_OP(cudnnSet##kind##NdDescriptor)                                                        \
    SIM_NO_OP(cudnnDestroy##kind##Descriptor)

DESCRIPTOR(Tensor)
DESCRIPTOR(Filter)
DESCRIPTOR(Convolution)
SIM_NO_OP(cudnnSetConvolutionGroupCount)
SIM_NO_OP(cudnnSetConvolutionMathType)

/* An argument that is only there to put the later ones in their places. */
#define SKIP(n) __attribute__((unused)) uintptr_t skipped##n
#define SKIP_FIVE SKIP(1), SKIP(2), SKIP(3), SKIP(4), SKIP(5)

static int one_algorithm(int *count, performance *out)
{
    *count = 1;
    *out = (performance){.deterministic = 1};
    return 0;
}

/* Defines a query whose last argument, `out`, receives a size of zero. */
#define NEEDS_NO_SPACE(name, ...)                                                                  \
    SIM_EXPORT int name(__VA_ARGS__, size_t *out)                                                  \
    {                                                                                              \
        *out = 0;                                                                                  \
        return 0;                                                                                  \
    }

#define CONVOLUTION(pass)                                                                          \
    SIM_NO_OP(cudnnConvolution##pass)                                                              \
    NEEDS_NO_SPACE(cudnnGetConvolution##pass##WorkspaceSize, SKIP_FIVE, SKIP(6))                   \
    SIM_EXPORT int cudnnGetConvolution##pass##Algorithm_v7(SKIP_FIVE, SKIP(6), int *count,         \
                                                           performance *out)                       \
    {                                                                                              \
        return one_algorithm(count, out);                                                          \
    }                                                                                              \
    SIM_EXPORT int cudnnFindConvolution##pass##AlgorithmEx(SKIP_FIVE, SKIP(6), SKIP(7), SKIP(8),   \
                                                           SKIP(9), int *count, performance *out)  \
    {                                                                                              \
        return one_algorithm(count, out);                                                          \
    }

CONVOLUTION(Forward)
CONVOLUTION(BackwardData)
CONVOLUTION(BackwardFilter)

SIM_NO_OP(cudnnBatchNormalizationForwardInference)
SIM_NO_OP(cudnnBatchNormalizationForwardTrainingEx)
SIM_NO_OP(cudnnBatchNormalizationBackwardEx)
NEEDS_NO_SPACE(cudnnGetBatchNormalizationTrainingExReserveSpaceSize, SKIP_FIVE)
NEEDS_NO_SPACE(cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize, SKIP_FIVE, SKIP(6),
               SKIP(7), SKIP(8))
NEEDS_NO_SPACE(cudnnGetBatchNormalizationBackwardExWorkspaceSize, SKIP_FIVE, SKIP(6), SKIP(7),
               SKIP(8), SKIP(9), SKIP(10))

/* The real library would crash on the handles above, so each other use fails at its first step. */
#define UNSUPPORTED(name) SIM_RETURNS(name, 3000)
UNSUPPORTED(cudnnBackendCreateDescriptor)
UNSUPPORTED(cudnnCreateActivationDescriptor)
UNSUPPORTED(cudnnCreateCTCLossDescriptor)
UNSUPPORTED(cudnnCreateDropoutDescriptor)
UNSUPPORTED(cudnnCreateRNNDescriptor)
UNSUPPORTED(cudnnCreateRNNDataDescriptor)
UNSUPPORTED(cudnnCreateSpatialTransformerDescriptor)
UNSUPPORTED(cudnnDropoutGetStatesSize)
