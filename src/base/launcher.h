/* What torchrun, MPI, Slurm and Kubernetes tell a process about its place in a job.
 *
 * Header-only and free of allocation, so that the probe can use it.
 */
#pragma once

#include <stddef.h>

/* The variables that hold a rank, innermost launcher first: the first that is set wins. */
static const char *const fm_rank_variables[] = {
    "RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID", "JOB_COMPLETION_INDEX",
};

/* The rank that `lookup` (getenv, or its like over `context`) gives, or -1. */
static inline int fm_launcher_rank(const char *(*lookup)(const char *name, void *context),
                                   void *context)
{
    for (size_t i = 0; i < sizeof fm_rank_variables / sizeof *fm_rank_variables; i++) {
        const char *text = lookup(fm_rank_variables[i], context);
        int rank = 0, digits = 0;
        for (; text && text[digits] >= '0' && text[digits] <= '9' && digits < 8; digits++)
            rank = rank * 10 + (text[digits] - '0');
        if (digits && !text[digits])
            return rank;
    }
    return -1;
}
