/* A capture's segment file: a header, then checksummed blocks that each hold whole batches.
 * docs/capture-format.md gives the layout. */
#pragma once

#include "base/buf.h"
#include "base/units.h"
#include "formats/wire.h"

#define FM_CAPTURE_VERSION 1
#define FM_SEGMENT_SUFFIX ".fmk"
#define FM_SEGMENT_HEADER 16 /* bytes */
#define FM_SEGMENT_LIMIT ((size_t)FM_GIB)
#define FM_BLOCK_LIMIT ((size_t)(16 * FM_MIB)) /* of its payload, packed or not */

void fm_blocks_put_header(fm_buf *out);

/* Appends a block that holds `batches`, each a varint size and that many bytes. */
void fm_blocks_put(fm_buf *out, const void *batches, size_t size);

/* Appends the segment's sound batches, regrouped into larger, compressed blocks. */
int fm_blocks_repack(fm_buf *out, const fm_buf *segment);

/* Whether a file that starts with these bytes is a segment, even one with a damaged header. */
bool fm_blocks_recognise(const void *head, size_t size);

/* Where the first block ends, going by the start of a segment; 0 if that does not say. */
size_t fm_blocks_first_end(const void *head, size_t size);

typedef struct fm_blocks {
    const unsigned char *data;
    size_t size, offset;
    size_t damaged;      /* stretches that were skipped so far */
    size_t first_damage; /* the offset of the first */
    bool cut;            /* the file ends in the middle of a block */
    fm_wire block;
    fm_buf expanded;
    void *decompressor;
} fm_blocks;

/* Borrows `segment`. FM_EINPUT if it is no segment, or of a later version. */
int fm_blocks_open(fm_blocks *out, const fm_buf *segment, const char *path);

/* Returns 1 with the next sound batch, which lasts until the next call, or 0 at the end. */
int fm_blocks_next(fm_wire *out, fm_blocks *blocks);
void fm_blocks_close(fm_blocks *blocks);
