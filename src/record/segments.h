/* A session's segment files: appending, rolling over, compressing and pruning. Every call may wait
 * on the disk. */
#pragma once

#include <limits.h>
#include <pthread.h>

#include "base/buf.h"
#include "base/vec.h"

typedef struct fm_segments {
    char directory[PATH_MAX];
    int64_t max_bytes;
    int fd, presence;
    unsigned number;       /* of the open segment, or of the last */
    int64_t size, opening; /* of the open segment, and of the blocks that began it */

    /* While `tidying`, the lists are the tidier's. */
    pthread_t tidier;
    bool tidying;
    FM_VEC(unsigned) closed;
    FM_VEC(int64_t) closed_sizes;
} fm_segments;

/* A segment grows to twice its opening restatement, and the last takes one more. */
static inline int64_t fm_segment_room(int64_t opening)
{
    return 3 * opening;
}

int fm_segments_init(fm_segments *out, const char *directory, int64_t max_bytes);

/* Closes the open segment, and starts the next with these blocks. Compressing and pruning go on
 * in the background, so `segments` must not move. */
int fm_segments_begin(fm_segments *segments, const void *blocks, size_t size);

/* Waits for that to end. */
void fm_segments_settle(fm_segments *segments);

/* After a failure nothing can be appended until fm_segments_begin() has succeeded. */
int fm_segments_append(fm_segments *segments, const void *blocks, size_t size);

void fm_segments_free(fm_segments *segments);
