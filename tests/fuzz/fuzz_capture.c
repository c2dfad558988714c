/* A segment's blocks, and then the same bytes as bare batches: no mutation passes a checksum. */
#include "formats/blocks.h"
#include "formats/capture_decoder.h"
#include "harness.h"

static void decode(fm_blocks *blocks, const uint8_t *data, size_t size)
{
    fm_job job = {0};
    fm_decoder decoder = {0};
    if (fm_format_session(&decoder.session, &job, 32) < 0)
        return;
    fm_wire batch, all = fm_wire_over(data, size);
    while (blocks && fm_blocks_next(&batch, blocks) > 0)
        (void)fm_decoder_batch(&decoder, batch);
    while (!blocks && fm_wire_left(&all)) {
        batch = fm_wire_get_sized(&all);
        if (fm_decoder_summary(&decoder, batch) == 0)
            (void)fm_decoder_batch(&decoder, batch);
    }
    if (fm_decoder_finish(&decoder) < 0)
        fm_job_free(&job);
    fm_decoder_free(&decoder);
    fuzz_report(&job);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fm_buf segment = {0};
    fm_blocks blocks;
    fm_buf_add(&segment, data, size);
    if (fm_blocks_open(&blocks, &segment, "fuzz") == 0) {
        decode(&blocks, data, size);
        fm_blocks_close(&blocks);
    }
    fm_buf_free(&segment);
    decode(NULL, data, size);
    return 0;
}
