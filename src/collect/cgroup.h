/* The memory controller of cgroup v1 and v2. Sizes and counts may be FM_UNKNOWN. */
#pragma once

#include "collect/pseudo.h"

/* A zeroed one is nowhere. A level is a cgroup or an ancestor, given as the length of its path. */
typedef struct fm_cgroup {
    int version; /* 1 or 2, or 0 where no memory controller can be seen */
    char path[PATH_MAX];
    int top; /* the level that is mounted */
    uint64_t membership;
} fm_cgroup;

/* Finds the cgroup of `pid`, or ours for 0. True if that is another than before. It stays as it
 * was once the process has gone. */
bool fm_cgroup_follow(fm_cgroup *cgroup, fm_buf *scratch, const fm_roots *roots, int pid);

/* The smallest limit up the tree, and the level that sets it. */
int64_t fm_cgroup_limit(int *level, const fm_cgroup *cgroup, fm_buf *scratch);

/* What is charged at a level, without the cache that the kernel can drop. */
int64_t fm_cgroup_used(const fm_cgroup *cgroup, fm_buf *scratch, int level);

/* The victims of any OOM killer, over the cgroup's life. */
int64_t fm_cgroup_oom_kills(const fm_cgroup *cgroup, fm_buf *scratch);
