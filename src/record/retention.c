#include "record/retention.h"

size_t fm_retention_excess(fm_retention budget, const int64_t *sizes, size_t count, size_t kept)
{
    int64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += sizes[i];
    size_t gone = 0;
    while (gone + kept < count &&
           ((budget.max_bytes > 0 && total > budget.max_bytes) ||
            (budget.max_files > 0 && (int64_t)(count - gone) > budget.max_files)))
        total -= sizes[gone++];
    return gone;
}
