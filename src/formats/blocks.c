#include "formats/blocks.h"

#include <endian.h>
#include <xxhash.h>
#include <zstd.h>

static const unsigned char magic[8] = {0x89, 'F', 'L', 'O', 'O', 'D', '\r', '\n'};
static const unsigned char sync[3] = {0xf1, 0x0d, 0xb7};

enum {
    HEADER_SIZE = FM_SEGMENT_HEADER, /* magic, version, checksum */
    PREFIX_SIZE = 7,                 /* sync, checksum */
    COMPRESS_FROM = 2048,            /* zstd enlarges small blocks */
    PACK_SIZE = 128 * 1024,          /* a repacked block: this bounds what one flipped bit costs */
};

static uint32_t checksum(const void *data, size_t size)
{
    return (uint32_t)XXH3_64bits(data, size);
}

static void store32(void *to, uint32_t value)
{
    value = htole32(value);
    memcpy(to, &value, sizeof value);
}

static uint32_t load32(const void *from)
{
    uint32_t value;
    memcpy(&value, from, sizeof value);
    return le32toh(value);
}

void fm_blocks_put_header(fm_buf *out)
{
    unsigned char header[HEADER_SIZE];
    memcpy(header, magic, sizeof magic);
    store32(header + 8, FM_CAPTURE_VERSION);
    store32(header + 12, checksum(header, 12));
    fm_buf_add(out, header, sizeof header);
}

void fm_blocks_put(fm_buf *out, const void *batches, size_t size)
{
    fm_buf packed = {0};
    char *room = size >= COMPRESS_FROM ? fm_buf_room(&packed, size) : NULL;
    size_t packed_size = room ? ZSTD_compress(room, size, batches, size, 3) : 0;
    bool compressed = room && !ZSTD_isError(packed_size);

    size_t start = out->size;
    fm_buf_add(out, sync, sizeof sync);
    fm_buf_add(out, "\0\0\0", 4);
    fm_wire_put(out, (compressed ? packed_size : size) << 1 | compressed);
    fm_buf_add(out, compressed ? room : batches, compressed ? packed_size : size);
    if (!out->failed)
        store32(out->data + start + sizeof sync,
                checksum(out->data + start + PREFIX_SIZE, out->size - start - PREFIX_SIZE));
    fm_buf_free(&packed);
}

int fm_blocks_repack(fm_buf *out, const fm_buf *segment)
{
    fm_blocks blocks;
    FM_TRY(fm_blocks_open(&blocks, segment, "a segment"));
    fm_buf group = {0};
    fm_wire batch;
    int rc;
    while ((rc = fm_blocks_next(&batch, &blocks)) > 0 && !group.failed) {
        fm_wire_put_sized(&group, batch.next, fm_wire_left(&batch));
        if (group.size >= PACK_SIZE && !group.failed) {
            fm_blocks_put(out, group.data, group.size);
            fm_buf_clear(&group);
        }
    }
    if (group.size)
        fm_blocks_put(out, group.data, group.size);
    out->failed |= group.failed;
    fm_buf_free(&group);
    fm_blocks_close(&blocks);
    return rc < 0 ? rc : fm_buf_status(out);
}

bool fm_blocks_recognise(const void *head, size_t size)
{
    return (size >= sizeof magic && memcmp(head, magic, sizeof magic) == 0) ||
           (size >= HEADER_SIZE + sizeof sync &&
            memcmp((const char *)head + HEADER_SIZE, sync, sizeof sync) == 0);
}

size_t fm_blocks_first_end(const void *head, size_t size)
{
    fm_wire in = fm_wire_over(head, size);
    fm_wire_take(&in, HEADER_SIZE + PREFIX_SIZE);
    uint64_t payload = fm_wire_get(&in) >> 1;
    return in.bad || payload > FM_BLOCK_LIMIT ? 0 : size - fm_wire_left(&in) + payload;
}

int fm_blocks_open(fm_blocks *out, const fm_buf *segment, const char *path)
{
    const unsigned char *data = (const unsigned char *)segment->data;
    *out = (fm_blocks){.data = data, .size = segment->size, .offset = HEADER_SIZE};
    out->block = fm_wire_over(NULL, 0);
    if (!fm_blocks_recognise(data, segment->size))
        return fm_fail(FM_EINPUT, "%s is not a Floodmark capture", path);
    bool sound = segment->size >= HEADER_SIZE && load32(data + 12) == checksum(data, 12);
    if (sound && load32(data + 8) > FM_CAPTURE_VERSION)
        return fm_fail(FM_EINPUT, "%s has capture format %u, and this Floodmark reads up to %d",
                       path, load32(data + 8), FM_CAPTURE_VERSION);
    return 0;
}

static int expand(fm_blocks *blocks, fm_wire payload)
{
    unsigned long long size = ZSTD_getFrameContentSize(payload.next, fm_wire_left(&payload));
    if (size > FM_BLOCK_LIMIT)
        return 0;
    if (!blocks->decompressor)
        blocks->decompressor = ZSTD_createDCtx();
    fm_buf_clear(&blocks->expanded);
    char *room = fm_buf_room(&blocks->expanded, size);
    if (!room || !blocks->decompressor)
        return fm_fail_memory();
    if (ZSTD_decompressDCtx(blocks->decompressor, room, size, payload.next,
                            fm_wire_left(&payload)) != size)
        return 0;
    blocks->block = fm_wire_over(room, size);
    return 1;
}

/* Returns 1, and moves past it, if a sound block starts at the offset. */
static int try_block(fm_blocks *blocks, bool *cut)
{
    const unsigned char *start = blocks->data + blocks->offset;
    fm_wire in = fm_wire_over(start, blocks->size - blocks->offset);
    bool synced = memcmp(start, sync, FM_MIN(sizeof sync, fm_wire_left(&in))) == 0;
    fm_wire_take(&in, PREFIX_SIZE);
    uint64_t coded = fm_wire_get(&in);
    fm_wire payload = fm_wire_take(&in, coded >> 1);
    *cut = synced && in.bad;
    if (!synced || in.bad || coded >> 1 > FM_BLOCK_LIMIT ||
        load32(start + sizeof sync) !=
            checksum(start + PREFIX_SIZE, (size_t)(in.next - start) - PREFIX_SIZE))
        return 0;
    int rc = 1;
    if (coded & 1)
        rc = expand(blocks, payload);
    else
        blocks->block = payload;
    if (rc > 0)
        blocks->offset += (size_t)(in.next - start);
    return rc;
}

static int next_block(fm_blocks *blocks)
{
    size_t expected = blocks->offset;
    bool cut = false;
    int rc = 0;
    while (blocks->offset < blocks->size) {
        bool short_here;
        rc = try_block(blocks, &short_here);
        if (rc != 0) {
            cut = false;
            break;
        }
        cut |= short_here && blocks->offset == expected;
        const unsigned char *from = blocks->data + blocks->offset + 1;
        const unsigned char *found =
            memmem(from, blocks->size - blocks->offset - 1, sync, sizeof sync);
        if (!blocks->damaged)
            blocks->first_damage = expected;
        blocks->damaged += blocks->offset == expected;
        blocks->offset = found ? (size_t)(found - blocks->data) : blocks->size;
    }
    /* A writer that is still at work, or was killed, leaves a last block that is merely short. */
    blocks->damaged -= cut;
    blocks->cut |= cut;
    return rc;
}

int fm_blocks_next(fm_wire *out, fm_blocks *blocks)
{
    for (;;) {
        if (fm_wire_left(&blocks->block)) {
            *out = fm_wire_get_sized(&blocks->block);
            if (!out->bad)
                return 1;
            blocks->damaged++;
        }
        int rc = next_block(blocks);
        if (rc <= 0)
            return rc;
    }
}

void fm_blocks_close(fm_blocks *blocks)
{
    ZSTD_freeDCtx(blocks->decompressor);
    fm_buf_free(&blocks->expanded);
}
