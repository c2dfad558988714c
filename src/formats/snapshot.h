/* What the parts of the reader of PyTorch's memory snapshots share. */
#pragma once

#include "formats/input.h"

#define FM_SNAPSHOT_DEVICE_LIMIT 128

typedef enum fm_action {
    FM_ACTION_NONE,
    FM_ACTION_ALLOC,
    FM_ACTION_FREE_REQUESTED,
    FM_ACTION_FREE,
    FM_ACTION_SEGMENT_ALLOC, /* or a mapping into an expandable segment */
    FM_ACTION_SEGMENT_FREE,
    FM_ACTION_OOM,
    FM_ACTION_BLOCK, /* one that is live at the end */
} fm_action;

/* An event of a trace, or a block. */
typedef struct fm_piece {
    union {
        int64_t address;
        int64_t device_free; /* of an OOM */
    };
    int64_t size; /* as requested */
    union {
        int64_t time_us;
        int64_t extent; /* of a block: its size as rounded */
    };
    uint32_t stack;
    uint8_t action;
    bool paired; /* a block or a free whose allocation has been found in the trace */
} fm_piece;

typedef FM_VEC(fm_piece) fm_pieces;

typedef struct fm_pool_segment {
    int64_t address, size;
    int64_t page; /* of an expandable segment, which gives memory back by the page; else 0 */
    bool private_pool;
} fm_pool_segment;

typedef FM_VEC(fm_pool_segment) fm_pool_segments;

typedef struct fm_snapshot_device {
    fm_pool_segments segments;
    fm_pieces blocks, trace;
} fm_snapshot_device;

typedef struct fm_annotation {
    const char *name;
    int64_t time_us;
    bool starts;
} fm_annotation;

typedef struct fm_snapshot {
    fm_snapshot_device devices[FM_SNAPSHOT_DEVICE_LIMIT];
    FM_VEC(fm_annotation) annotations;
    size_t malformed;  /* entries that were left out */
    int64_t start_us;  /* FM_UNKNOWN if the events have no times */
    size_t mismatches; /* allocations that the trace never frees, yet the end does not hold */
    bool begins_late;  /* a pool was there before its trace's first event */
} fm_snapshot;

/* Fills a zeroed snapshot. Stacks, strings and settings go straight into the session. */
int fm_snapshot_parse(fm_snapshot *out, fm_session *session, fm_input *input);

/* Fills a space with a device's history, lines and layouts. Changes the device's pieces. */
int fm_snapshot_replay(fm_session *session, uint32_t space, fm_snapshot *snapshot,
                       fm_snapshot_device *device);

/* Sets the space's layout, and what each site pins, from the segments and their live blocks. Sorts
 * both. */
int fm_snapshot_lay_out(fm_session *session, uint32_t space, fm_moment moment,
                        fm_pool_segments *segments, fm_pieces *blocks);
