/* cuBLAS and cuBLASLt, computing nothing. PyTorch takes their workspaces from its own allocator,
 * so those are as on a real card. */
#include "process.h"

#include <string.h>

typedef struct {
    uint64_t algorithm[8];
    size_t workspace_bytes;
    int status;
    float waves;
    int reserved[4];
} heuristic;

SIM_CREATES(cublasCreate_v2)
SIM_NO_OP(cublasDestroy_v2)
SIM_NO_OP(cublasSetStream_v2)
SIM_NO_OP(cublasSetWorkspace_v2)
SIM_NO_OP(cublasSetMathMode)
SIM_NO_OP(cublasSetPointerMode_v2)
SIM_NO_OP(cublasSetSmCountTarget)

SIM_EXPORT int cublasGetMathMode(void *handle, int *out)
{
    (void)handle;
    *out = 0;
    return 0;
}

SIM_EXPORT int cublasGetPointerMode_v2(void *handle, int *out)
    __attribute__((alias("cublasGetMathMode")));

#define FOR_EACH_TYPE(routine)                                                                     \
    SIM_NO_OP(cublasS##routine)                                                                    \
    SIM_NO_OP(cublasD##routine)                                                                    \
    SIM_NO_OP(cublasC##routine)                                                                    \
    SIM_NO_OP(cublasZ##routine)

FOR_EACH_TYPE(gemm_v2)
FOR_EACH_TYPE(gemv_v2)
FOR_EACH_TYPE(gemmStridedBatched)
FOR_EACH_TYPE(gelsBatched)
FOR_EACH_TYPE(geqrfBatched)
FOR_EACH_TYPE(getrfBatched)
FOR_EACH_TYPE(getrsBatched)
FOR_EACH_TYPE(trsm_v2)
FOR_EACH_TYPE(trsmBatched)
SIM_NO_OP(cublasSgemmEx)
SIM_NO_OP(cublasGemmEx)
SIM_NO_OP(cublasGemmStridedBatchedEx)
SIM_NO_OP(cublasSdot_v2)
SIM_NO_OP(cublasDdot_v2)
SIM_NO_OP(cublasCdotc_v2)
SIM_NO_OP(cublasCdotu_v2)
SIM_NO_OP(cublasZdotc_v2)
SIM_NO_OP(cublasZdotu_v2)
SIM_NO_OP(cublasDotEx)

SIM_CREATES(cublasLtCreate)
SIM_CREATES(cublasLtMatmulDescCreate)
SIM_CREATES(cublasLtMatmulPreferenceCreate)
SIM_CREATES(cublasLtMatrixLayoutCreate)
SIM_NO_OP(cublasLtDestroy)
SIM_NO_OP(cublasLtMatmulDescDestroy)
SIM_NO_OP(cublasLtMatmulDescSetAttribute)
SIM_NO_OP(cublasLtMatmulPreferenceDestroy)
SIM_NO_OP(cublasLtMatmulPreferenceSetAttribute)
SIM_NO_OP(cublasLtMatrixLayoutDestroy)
SIM_NO_OP(cublasLtMatrixLayoutSetAttribute)
SIM_NO_OP(cublasLtMatmul)

SIM_EXPORT int cublasLtMatmulAlgoGetHeuristic(void *handle, void *operation, void *a, void *b,
                                              void *c, void *d, void *preference, int wanted,
                                              heuristic *out, int *found)
{
    (void)handle, (void)operation, (void)a, (void)b, (void)c, (void)d, (void)preference;
    *found = wanted > 0;
    memset(out, 0, (size_t)*found * sizeof *out);
    return 0;
}
