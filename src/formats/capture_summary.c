#include "formats/capture_summary.h"

#include "formats/blocks.h"
#include "formats/capture_decoder.h"

typedef struct draft {
    fm_buf batch, record;
} draft;

static void close_record(draft *out, fm_record_type type)
{
    fm_wire_put(&out->batch, type);
    fm_wire_put_sized(&out->batch, out->record.data, out->record.size);
    out->batch.failed |= out->record.failed;
    fm_buf_clear(&out->record);
}

static void put_series(draft *out, uint64_t owner, const fm_series *series)
{
    if (!series->points.count)
        return;
    fm_wire_put(&out->record, owner);
    fm_wire_put(&out->record, (uint64_t)__builtin_ffsll(series->step));
    int64_t time = 0, last = 0;
    FM_EACH (point, &series->points) {
        fm_wire_put(&out->record, (uint64_t)(point->time - time) / 1000);
        fm_wire_put_bytes(&out->record, point->last - last);
        fm_wire_put_bytes(&out->record, point->last - point->low);
        fm_wire_put_bytes(&out->record, point->high - point->low);
        time = point->time;
        last = point->last;
    }
    close_record(out, FM_RECORD_SERIES);
}

static void put_gauges(draft *out, const fm_session *session, bool share)
{
    size_t count = share ? session->shares.count : session->spaces.count;
    for (uint32_t i = 0; i < count * FM_LEVELS; i++) {
        uint32_t key = fm_gauge_key(share, i / FM_LEVELS, i % FM_LEVELS);
        const fm_gauge *gauge = fm_schema_gauge(session, key);
        put_series(out, (uint64_t)key << 1, &gauge->series);
        if (!fm_known(gauge->peak))
            continue;
        fm_schema_put_peak(&out->record, session, key);
        close_record(out, FM_RECORD_PEAK);
    }
}

static void put_sites(draft *out, const fm_session *session)
{
    const fm_site *sites = session->sites.items;
    for (int kind = 0; kind <= FM_HOLDING_HIGH; kind++) {
        fm_wire_put(&out->record, 0);
        fm_wire_put(&out->record, (uint64_t)kind);
        for (size_t i = 0; i < session->sites.count; i++) {
            fm_wire_put(&out->record, i ? 1 << 1 : 0);
            fm_wire_put_bytes(&out->record,
                              kind == FM_HOLDING_HIGH ? sites[i].high : sites[i].at[kind]);
        }
        close_record(out, FM_RECORD_HOLDINGS);
    }
    for (size_t i = 0; i < session->sites.count; i++)
        put_series(out, i << 1 | 1, &sites[i].series);
}

static void put_batch(draft *out, const fm_decoder *decoder)
{
    const fm_session *session = decoder->session;
    fm_wire_put(&out->batch, 0);
    fm_wire_put(&out->batch, (uint64_t)decoder->first_time / 1000);
    fm_wire_put(&out->record, decoder->first_number);
    fm_wire_put(&out->record, decoder->batch_number);
    fm_wire_put(&out->record, (uint64_t)session->duration / 1000);
    close_record(out, FM_RECORD_SUMMARY);
    for (fm_record_type table = 0; table < FM_RECORD_TABLES; table++) {
        for (uint32_t i = 0; i < fm_schema_count(session, table); i++) {
            fm_schema_put(&out->record, session, table, i);
            close_record(out, table);
        }
    }
    put_gauges(out, session, false);
    put_gauges(out, session, true);
    put_sites(out, session);
}

static int decode(fm_decoder *decoder, const fm_buf *segment)
{
    fm_blocks blocks;
    FM_TRY(fm_blocks_open(&blocks, segment, "a segment"));
    fm_wire batch;
    int rc;
    while ((rc = fm_blocks_next(&batch, &blocks)) > 0 &&
           (rc = fm_decoder_batch(decoder, batch)) == 0) {
    }
    bool whole = !blocks.damaged && !blocks.cut && !decoder->malformed && !decoder->gaps &&
                 decoder->session->id[0];
    fm_blocks_close(&blocks);
    return rc < 0 || whole ? rc : FM_EABSENT;
}

int fm_summary_put(fm_buf *out, const fm_buf *segment)
{
    fm_decoder decoder = {.excerpt = true};
    FM_TRY(fm_session_create(&decoder.session, FM_SUMMARY_RESOLUTION));
    draft made = {0};
    int rc = decode(&decoder, segment);
    if (rc == 0) {
        put_batch(&made, &decoder);
        fm_wire_put_sized(&made.record, made.batch.data, made.batch.size);
        rc = made.batch.failed ? fm_fail_memory() : fm_buf_status(&made.record);
    }
    fm_session_free(decoder.session);
    fm_decoder_free(&decoder);
    fm_buf block = {0};
    if (rc == 0 && made.record.size <= FM_BLOCK_LIMIT)
        fm_blocks_put(&block, made.record.data, made.record.size);
    if (rc == 0 && (block.failed || !block.size || block.size > segment->size / 4))
        rc = FM_EABSENT;
    if (rc == 0)
        fm_buf_add(out, block.data, block.size);
    fm_buf_free(&block);
    fm_buf_free(&made.batch);
    fm_buf_free(&made.record);
    return rc < 0 ? rc : fm_buf_status(out);
}
