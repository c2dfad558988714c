/* Sampling small blocks by bytes. The gaps between samples are exponential, so a block of size s
 * is picked with chance p = 1 - exp(-s / mean) whatever came before it, and stands for s / p bytes.
 * The arithmetic is in integers, which leaves the job's floating-point flags alone. */
#pragma once

#include "ledger/table.h"

enum {
    FM_EXACT_BYTES = 64 * 1024, /* blocks this large are all recorded */
    FM_SAMPLE_MEAN_BYTES = 512 * 1024
};

/* The bytes until the next sample: -mean * ln(u), for u uniform in (0, 1). */
static inline int64_t fm_sample_gap(uint64_t *random)
{
    *random += UINT64_C(0x9e3779b97f4a7c15);
    uint64_t u = fm_table_mix(*random) | 1;
    int zeros = __builtin_clzll(u);
    /* log2 of the mantissa, a bit at a time: squaring it doubles the logarithm. */
    uint64_t mantissa = u << zeros >> 33, fraction = 0;
    for (int i = 0; i < 16; i++) {
        mantissa = mantissa * mantissa >> 30;
        uint64_t carry = mantissa >> 31;
        fraction = fraction << 1 | carry;
        mantissa >>= carry;
    }
    const uint64_t ln2 = 45426; /* like `fraction`, in units of 2^-16 */
    return (int64_t)((((uint64_t)(zeros + 1) << 16) - fraction) * ln2 * FM_SAMPLE_MEAN_BYTES >> 32);
}

/* s / p by its series, which is exact to a byte below FM_EXACT_BYTES. */
static inline int64_t fm_sample_weight(size_t size)
{
    int64_t bytes = (int64_t)size;
    return FM_SAMPLE_MEAN_BYTES + bytes / 2 + bytes * bytes / (12 * FM_SAMPLE_MEAN_BYTES);
}
