#include "formats/capture_encoder.h"

#include "formats/blocks.h"

/* Batches end at the first record past this, so that no block is large. */
enum {
    BATCH_SIZE = 64 * 1024,
    SITES_PER_RECORD = 4096
};

/* Indices that are due to be written: once for the change, and once more in the next flush. */
typedef struct dues {
    FM_VEC(uint8_t) times; /* by index */
    FM_VEC(uint32_t) list;
} dues;

typedef struct level {
    bool seen;
    int64_t value, high;
    int64_t base; /* the last value written in batch `batch` */
    uint64_t batch;
} level;

typedef struct holding {
    int64_t live, high;
} holding;

struct fm_encoder {
    fm_session *session;
    size_t known[FM_RECORD_TABLES]; /* how many entries of each table have been noticed */
    dues tables[FM_RECORD_TABLES], holdings[FM_HOLDINGS], values, peaks;
    FM_VEC(level) levels; /* by gauge key */
    FM_VEC(holding) sites;
    FM_VEC(uint32_t) changed; /* the gauges of the open tick */
    fm_movements movements;   /* of the open record */
    fm_buf record, batch, blocks;
    uint64_t batch_number; /* of the open batch, from 1 */
    int64_t time, batch_time;
    uint64_t sites_batch; /* the last that had the sites' live bytes */
};

static int make_due(dues *due, uint32_t index, uint8_t times)
{
    FM_TRY(FM_EXTEND(&due->times, (size_t)index + 1));
    if (!due->times.items[index])
        FM_TRY(FM_PUSH(&due->list, index));
    due->times.items[index] = FM_MAX(due->times.items[index], times);
    return 0;
}

static void count_down(dues *due)
{
    size_t kept = 0;
    FM_EACH (index, &due->list)
        if (--due->times.items[*index])
            due->list.items[kept++] = *index;
    due->list.count = kept;
}

static void free_dues(dues *all, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        FM_RELEASE(&all[i].times);
        FM_RELEASE(&all[i].list);
    }
}

int fm_encoder_create(fm_encoder **out, fm_session *session)
{
    *out = calloc(1, sizeof **out);
    if (!*out)
        return fm_fail_memory();
    (*out)->session = session;
    (*out)->batch_number = 1;
    return 0;
}

void fm_encoder_free(fm_encoder *encoder)
{
    if (!encoder)
        return;
    free_dues(encoder->tables, FM_RECORD_TABLES);
    free_dues(encoder->holdings, FM_HOLDINGS);
    free_dues(&encoder->values, 1);
    free_dues(&encoder->peaks, 1);
    FM_RELEASE(&encoder->levels);
    FM_RELEASE(&encoder->sites);
    FM_RELEASE(&encoder->changed);
    fm_buf_free(&encoder->record);
    fm_buf_free(&encoder->batch);
    fm_buf_free(&encoder->blocks);
    free(encoder);
}

int fm_encoder_touch(fm_encoder *encoder, fm_record_type table, uint32_t index)
{
    return make_due(&encoder->tables[table], index, 2);
}

static int64_t microseconds(const fm_encoder *encoder)
{
    return encoder->time / 1000;
}

static void open_batch(fm_encoder *encoder)
{
    if (encoder->batch.size)
        return;
    encoder->batch_time = microseconds(encoder);
    fm_wire_put(&encoder->batch, encoder->batch_number);
    fm_wire_put(&encoder->batch, (uint64_t)encoder->batch_time);
}

static void close_batch(fm_encoder *encoder)
{
    fm_buf *sized = &encoder->record;
    open_batch(encoder);
    fm_wire_put_sized(sized, encoder->batch.data, encoder->batch.size);
    encoder->blocks.failed |= encoder->batch.failed || sized->failed;
    fm_blocks_put(&encoder->blocks, sized->data, sized->size);
    fm_buf_clear(sized);
    fm_buf_clear(&encoder->batch);
    encoder->batch_number++;
}

/* Starts a record with the microseconds since the batch's last such record. */
static void put_time(fm_encoder *encoder)
{
    open_batch(encoder);
    fm_wire_put(&encoder->record, (uint64_t)(microseconds(encoder) - encoder->batch_time));
    encoder->batch_time = microseconds(encoder);
}

static void close_record(fm_encoder *encoder, fm_record_type type)
{
    open_batch(encoder);
    encoder->movements.count = 0;
    encoder->batch.failed |= encoder->record.failed;
    fm_wire_put(&encoder->batch, type);
    fm_wire_put_sized(&encoder->batch, encoder->record.data, encoder->record.size);
    fm_buf_clear(&encoder->record);
    if (encoder->batch.size >= BATCH_SIZE)
        close_batch(encoder);
}

static void put_reading(fm_buf *out, uint32_t key, int64_t coded, int64_t excess)
{
    fm_wire_put(out, (uint64_t)key << 1 | (excess > 0));
    fm_wire_put_bytes(out, coded);
    if (excess > 0)
        fm_wire_put_bytes(out, excess);
}

static void put_movement(fm_encoder *encoder, uint32_t key, struct fm_movement moved)
{
    fm_movements *seen = &encoder->movements;
    fm_buf *out = &encoder->record;
    uint64_t coded = (uint64_t)key * FM_READING_FORMS;
    for (size_t i = 0; i < FM_MIN(seen->count, FM_COUNT(seen->ring)); i++) {
        if (seen->ring[i].change == moved.change && seen->ring[i].excess == moved.excess) {
            fm_wire_put(out, coded + FM_READING_REPEAT);
            fm_wire_put(out, i);
            return;
        }
    }
    seen->ring[seen->count++ % FM_COUNT(seen->ring)] = moved;
    fm_wire_put(out, coded + (moved.excess ? FM_READING_WITH_HIGH : FM_READING_PLAIN));
    fm_wire_put_bytes(out, moved.change);
    if (moved.excess)
        fm_wire_put_bytes(out, moved.excess);
}

static void put_level(fm_encoder *encoder, uint32_t key)
{
    level *entry = &encoder->levels.items[key];
    int64_t base = entry->batch == encoder->batch_number ? entry->base : 0;
    put_movement(encoder, key,
                 (struct fm_movement){entry->value - base, entry->high - entry->value});
    entry->base = entry->high = entry->value;
    entry->batch = encoder->batch_number;
}

int fm_encoder_level(fm_encoder *encoder, uint32_t gauge_key, int64_t value, int64_t high)
{
    FM_TRY(FM_EXTEND(&encoder->levels, (size_t)gauge_key + 1));
    level *entry = &encoder->levels.items[gauge_key];
    value = FM_MIN(FM_MAX(value, FM_UNKNOWN), FM_BYTES_MAX);
    high = FM_MIN(FM_MAX(high, value), FM_BYTES_MAX);
    if (high == value && value == (entry->seen ? entry->value : FM_UNKNOWN))
        return 0;
    entry->seen = true;
    entry->value = value;
    entry->high = high;
    FM_TRY(make_due(&encoder->values, gauge_key, 2));
    return FM_PUSH(&encoder->changed, gauge_key);
}

int fm_encoder_tick(fm_encoder *encoder, int64_t time)
{
    fm_session *session = encoder->session;
    session->duration = encoder->time = FM_MAX(time, encoder->time);
    FM_EACH (key, &encoder->changed) {
        const level *entry = &encoder->levels.items[*key];
        fm_gauge *gauge = fm_schema_gauge(session, *key);
        if (entry->high > gauge->peak)
            FM_TRY(make_due(&encoder->peaks, *key, 2));
        fm_gauge_raise(gauge, time, entry->high);
        /* A space keeps a coarse history, which outlives the segments that are pruned. */
        if (!(*key & 4))
            FM_TRY(fm_space_sample(session, *key >> 3, *key & 3, time, entry->value, entry->high));
    }
    put_time(encoder);
    FM_EACH (key, &encoder->changed)
        put_level(encoder, *key);
    encoder->changed.count = 0;
    close_record(encoder, FM_RECORD_LEVELS);
    return 0;
}

int fm_encoder_site(fm_encoder *encoder, uint32_t site, int64_t live, int64_t high)
{
    FM_TRY(FM_EXTEND(&encoder->sites, (size_t)site + 1));
    holding *entry = &encoder->sites.items[site];
    if (live == entry->live && high <= live)
        return 0;
    entry->live = live;
    entry->high = FM_MAX(entry->high, FM_MAX(high, live));
    int64_t *record = &encoder->session->sites.items[site].high;
    if (entry->high > *record) {
        *record = entry->high;
        FM_TRY(make_due(&encoder->holdings[FM_HOLDING_HIGH], site, 2));
    }
    return make_due(&encoder->holdings[FM_HOLDING_LIVE], site, 2);
}

int fm_encoder_moment(fm_encoder *encoder, uint32_t site, fm_moment moment, int64_t bytes)
{
    int64_t *held = &encoder->session->sites.items[site].at[moment];
    if (*held == bytes)
        return 0;
    *held = bytes;
    return make_due(&encoder->holdings[moment], site, 2);
}

static int put_tables(fm_encoder *encoder, bool all)
{
    for (fm_record_type table = 0; table < FM_RECORD_TABLES; table++) {
        dues *due = &encoder->tables[table];
        size_t count = fm_schema_count(encoder->session, table), known = encoder->known[table];
        for (size_t i = all ? 0 : known; i < count; i++)
            FM_TRY(make_due(due, (uint32_t)i, i < known ? 1 : 2));
        encoder->known[table] = count;
        FM_EACH (index, &due->list) {
            fm_schema_put(&encoder->record, encoder->session, table, *index);
            close_record(encoder, table);
        }
        count_down(due);
    }
    return 0;
}

static void put_history(fm_encoder *encoder, uint32_t key)
{
    fm_buf *out = &encoder->record;
    fm_wire_put(out, key);
    FM_EACH (point, &fm_schema_gauge(encoder->session, key)->series.points) {
        fm_wire_put(out, (uint64_t)point->time / 1000);
        fm_wire_put_bytes(out, point->low);
        fm_wire_put_bytes(out, point->high);
        fm_wire_put_bytes(out, point->last);
    }
    close_record(encoder, FM_RECORD_HISTORY);
}

static int put_gauges(fm_encoder *encoder, bool all)
{
    for (uint32_t key = 0; all && key < encoder->levels.count; key++) {
        if (!encoder->levels.items[key].seen)
            continue;
        if (!(key & 4))
            put_history(encoder, key);
        FM_TRY(make_due(&encoder->values, key, 1));
        FM_TRY(make_due(&encoder->peaks, key, 1));
    }
    FM_EACH (key, &encoder->peaks.list) {
        fm_schema_put_peak(&encoder->record, encoder->session, *key);
        close_record(encoder, FM_RECORD_PEAK);
    }
    count_down(&encoder->peaks);

    /* A value that changed in this flush has been written already, by its tick. */
    FM_EACH (key, &encoder->values.list) {
        if (encoder->values.times.items[*key] > 1 && !all)
            continue;
        if (!encoder->record.size)
            put_time(encoder);
        put_level(encoder, *key);
    }
    if (encoder->record.size)
        close_record(encoder, FM_RECORD_LEVELS);
    count_down(&encoder->values);
    return 0;
}

static int compare_indices(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

static holding holding_of(const fm_encoder *encoder, uint32_t index, int kind)
{
    const fm_site *site = &encoder->session->sites.items[index];
    if (kind == FM_HOLDING_LIVE)
        return encoder->sites.items[index];
    return (holding){kind == FM_HOLDING_HIGH ? site->high : site->at[kind], 0};
}

static int put_holdings(fm_encoder *encoder, int kind, bool all)
{
    dues *due = &encoder->holdings[kind];
    size_t count = encoder->session->sites.count;
    FM_TRY(FM_EXTEND(&encoder->sites, count));
    /* Zeros too, for a site that ever held anything: the reader may have missed its release. */
    for (uint32_t i = 0; all && i < count; i++)
        if (encoder->session->sites.items[i].high || holding_of(encoder, i, kind).live)
            FM_TRY(make_due(due, i, 1));
    FM_SORT(&due->list, compare_indices);

    uint32_t previous = 0;
    for (size_t i = 0; i < due->list.count; i++) {
        if (i % SITES_PER_RECORD == 0) {
            put_time(encoder);
            fm_wire_put(&encoder->record, (uint64_t)kind);
            previous = 0;
        }
        uint32_t index = due->list.items[i];
        holding held = holding_of(encoder, index, kind);
        put_reading(&encoder->record, index - previous, held.live, held.high - held.live);
        previous = index;
        if (kind == FM_HOLDING_LIVE)
            encoder->sites.items[index].high = 0;
        if (i + 1 == due->list.count || (i + 1) % SITES_PER_RECORD == 0)
            close_record(encoder, FM_RECORD_HOLDINGS);
    }
    /* A repeat within the same batch would be lost with it. */
    if (kind != FM_HOLDING_LIVE || encoder->sites_batch != encoder->batch_number)
        count_down(due);
    if (kind == FM_HOLDING_LIVE)
        encoder->sites_batch = encoder->batch_number;
    return 0;
}

int fm_encoder_sites(fm_encoder *encoder)
{
    return put_holdings(encoder, FM_HOLDING_LIVE, false);
}

int fm_encoder_flush(fm_buf *out, fm_encoder *encoder, unsigned flags)
{
    bool all = flags & FM_FLUSH_RESTATE;
    FM_TRY(put_tables(encoder, all));
    FM_TRY(put_gauges(encoder, all));
    for (int kind = 0; kind < FM_HOLDINGS; kind++)
        if (kind != FM_HOLDING_LIVE || all || (flags & FM_FLUSH_SITES))
            FM_TRY(put_holdings(encoder, kind, all));
    close_batch(encoder);
    out->failed |= encoder->blocks.failed;
    fm_buf_add(out, encoder->blocks.data, encoder->blocks.size);
    fm_buf_clear(&encoder->blocks);
    return fm_buf_status(out);
}
