#include "formats/capture_decoder.h"

struct fm_decoder_base {
    int64_t value;
    uint64_t batch;
};

/* A space's coarse history, from the first restatement that has it. */
struct fm_decoder_history {
    uint32_t key;
    fm_series series;
};

static bool is_size(int64_t value)
{
    return value >= FM_UNKNOWN && value <= FM_BYTES_MAX;
}

/* Reads microseconds, and returns `base` plus that many in nanoseconds. */
static int64_t get_time(fm_wire *in, int64_t base)
{
    uint64_t microseconds = fm_wire_get(in);
    in->bad |= microseconds > (uint64_t)(FM_CAPTURE_TIME_MAX - base) / 1000;
    return in->bad ? base : base + (int64_t)microseconds * 1000;
}

static int ensure_gauge(fm_decoder *decoder, uint64_t key)
{
    fm_session *session = decoder->session;
    if (key >> 3 >= (key & 4 ? session->shares.count : session->spaces.count))
        FM_TRY(fm_schema_ensure(session, key & 4 ? FM_RECORD_SHARE : FM_RECORD_SPACE, key >> 3));
    return FM_EXTEND(&decoder->bases, key + 1);
}

static struct fm_movement get_movement(fm_movements *seen, uint64_t form, fm_wire *in)
{
    if (form == FM_READING_REPEAT) {
        uint64_t place = fm_wire_get(in);
        in->bad |= place >= FM_MIN(seen->count, FM_COUNT(seen->ring));
        return in->bad ? (struct fm_movement){0} : seen->ring[place];
    }
    struct fm_movement moved = {.change = fm_wire_get_bytes(in)};
    moved.excess = form == FM_READING_WITH_HIGH ? fm_wire_get_bytes(in) : 0;
    return seen->ring[seen->count++ % FM_COUNT(seen->ring)] = moved;
}

static int begin_unknown(fm_decoder *decoder, uint32_t key)
{
    fm_series *series = &fm_schema_gauge(decoder->session, key)->series;
    if (series->points.count)
        return 0;
    return FM_PUSH(&series->points, (fm_point){decoder->time, FM_UNKNOWN, FM_UNKNOWN, FM_UNKNOWN});
}

static int get_levels(fm_decoder *decoder, fm_wire *in)
{
    fm_movements seen;
    seen.count = 0;
    decoder->time = get_time(in, decoder->time);
    while (fm_wire_left(in)) {
        uint64_t coded = fm_wire_get(in), key = coded / FM_READING_FORMS;
        if (key >= decoder->bases.count || !decoder->bases.items[key].batch)
            FM_TRY(ensure_gauge(decoder, key));
        struct fm_decoder_base *base = &decoder->bases.items[key];
        struct fm_movement moved = get_movement(&seen, coded % FM_READING_FORMS, in);
        int64_t value = moved.change + (base->batch == decoder->batch_number ? base->value : 0);
        int64_t high = value + moved.excess;
        if (in->bad || !is_size(value) || !is_size(high))
            return FM_EINPUT;
        *base = (struct fm_decoder_base){value, decoder->batch_number};
        if (!fm_known(high) && decoder->excerpt)
            FM_TRY(begin_unknown(decoder, (uint32_t)key));
        FM_TRY((key & 4 ? fm_share_sample : fm_space_sample)(decoder->session, (uint32_t)(key >> 3),
                                                             key & 3, decoder->time, value, high));
    }
    return 0;
}

static int get_peak(fm_decoder *decoder, fm_wire *in)
{
    uint64_t key = fm_wire_get(in);
    int64_t peak = fm_wire_get_bytes(in), time = get_time(in, 0);
    if (in->bad || !is_size(peak))
        return FM_EINPUT;
    FM_TRY(ensure_gauge(decoder, key));
    fm_gauge_raise(fm_schema_gauge(decoder->session, (uint32_t)key), time, peak);
    return 0;
}

static int get_history(fm_decoder *decoder, fm_wire *in)
{
    uint64_t key = fm_wire_get(in);
    if (!decoder->starts_late || key & 4)
        return 0;
    FM_TRY(ensure_gauge(decoder, key));
    FM_EACH (history, &decoder->histories)
        if (history->key == key)
            return 0;
    FM_TRY(FM_PUSH(&decoder->histories, (struct fm_decoder_history){.key = (uint32_t)key}));
    fm_series *series = &decoder->histories.items[decoder->histories.count - 1].series;
    while (fm_wire_left(in)) {
        fm_point point = {.time = get_time(in, 0)};
        point.low = fm_wire_get_bytes(in);
        point.high = fm_wire_get_bytes(in);
        point.last = fm_wire_get_bytes(in);
        if (in->bad || !is_size(point.low) || !is_size(point.high) || !is_size(point.last))
            return FM_EINPUT;
        if (point.time < decoder->first_time)
            FM_TRY(fm_series_add_point(series, decoder->session->resolution, point));
    }
    return 0;
}

static int get_holdings(fm_decoder *decoder, fm_wire *in)
{
    fm_session *session = decoder->session;
    decoder->time = get_time(in, decoder->time);
    uint64_t kind = fm_wire_get(in), index = 0;
    while (kind < FM_HOLDINGS && fm_wire_left(in)) {
        uint64_t coded = fm_wire_get(in);
        int64_t value = fm_wire_get_bytes(in);
        int64_t high = value + (coded & 1 ? fm_wire_get_bytes(in) : 0);
        if (in->bad || value < 0 || !is_size(value) || !is_size(high))
            return FM_EINPUT;
        index += coded >> 1;
        if (index >= session->sites.count)
            FM_TRY(fm_schema_ensure(session, FM_RECORD_SITE, index));
        fm_site *site = &session->sites.items[index];
        if (kind == FM_HOLDING_LIVE)
            FM_TRY(fm_site_sample(session, (uint32_t)index, decoder->time, value, high));
        else if (kind == FM_HOLDING_HIGH)
            site->high = FM_MAX(site->high, value);
        else
            site->at[kind] = value;
    }
    return 0;
}

/* A series that takes in merged points is no finer than they are, and must say so. */
static int coarsen(fm_series *series, int64_t step)
{
    if (step <= series->step)
        return 0;
    size_t count = series->points.count;
    series->step = step;
    series->points.count = 0;
    for (size_t i = 0; i < count; i++)
        FM_TRY(fm_series_add_point(series, 0, series->points.items[i]));
    return 0;
}

static int get_series(fm_decoder *decoder, fm_wire in)
{
    fm_session *session = decoder->session;
    uint64_t owner = fm_wire_get(&in), index = owner >> 1, power = fm_wire_get(&in);
    bool of_site = owner & 1;
    if (power > 61 || (of_site && index >= session->sites.count))
        return FM_EINPUT;
    if (!of_site)
        FM_TRY(ensure_gauge(decoder, index));
    fm_series *series = of_site ? &session->sites.items[index].series
                                : &fm_schema_gauge(session, (uint32_t)index)->series;
    size_t limit = index & 4 ? session->share_resolution : session->resolution;
    FM_TRY(coarsen(series, ((int64_t)1 << power) >> 1));
    fm_point point = {0};
    while (fm_wire_left(&in)) {
        point.time = get_time(&in, point.time);
        point.last += fm_wire_get_bytes(&in);
        point.low = point.last - fm_wire_get_bytes(&in);
        point.high = point.low + fm_wire_get_bytes(&in);
        if (in.bad || !is_size(point.low) || !is_size(point.high) || !is_size(point.last))
            return FM_EINPUT;
        FM_TRY(of_site ? fm_site_add_point(session, (uint32_t)index, point)
                       : fm_series_add_point(series, limit, point));
    }
    return 0;
}

static int get_record(fm_decoder *decoder, uint64_t type, fm_wire *in)
{
    switch (type) {
    case FM_RECORD_LEVELS:
        return get_levels(decoder, in);
    case FM_RECORD_PEAK:
        return get_peak(decoder, in);
    case FM_RECORD_HISTORY:
        return get_history(decoder, in);
    case FM_RECORD_HOLDINGS:
        return get_holdings(decoder, in);
    case FM_RECORD_SERIES:
        return get_series(decoder, *in);
    default:
        return type < FM_RECORD_TABLES ? fm_schema_get(decoder->session, type, in) : 0;
    }
}

static int note_gap(fm_decoder *decoder, uint64_t missing, int64_t resumed)
{
    if (!decoder->gaps++)
        decoder->first_gap = decoder->time;
    decoder->gap_time = fm_add_known(decoder->gap_time, FM_MAX(resumed - decoder->time, 0));
    /* The next batch repeats a single lost one. After more, a level is unknown until it is given.
     */
    for (uint32_t space = 0; missing > 1 && space < decoder->session->spaces.count; space++)
        for (fm_level level = 0; level < FM_LEVELS; level++)
            FM_TRY(fm_space_sample(decoder->session, space, level, decoder->time + 1, FM_UNKNOWN,
                                   FM_UNKNOWN));
    return 0;
}

static int get_batch(fm_decoder *decoder, uint64_t number, int64_t time, fm_wire batch)
{
    if (!decoder->batch_number) {
        decoder->first_number = number;
        decoder->first_time = time;
        decoder->starts_late = number > 1;
    } else if (number - decoder->batch_number > 1) {
        FM_TRY(note_gap(decoder, number - decoder->batch_number - 1, time));
    }
    decoder->batch_number = number;
    decoder->time = time;

    while (fm_wire_left(&batch)) {
        uint64_t type = fm_wire_get(&batch);
        fm_wire record = fm_wire_get_sized(&batch);
        int rc = record.bad ? FM_EINPUT : get_record(decoder, type, &record);
        if (rc == FM_ENOMEM)
            return rc;
        decoder->malformed += rc < 0;
    }
    decoder->session->duration = FM_MAX(decoder->session->duration, decoder->time);
    return 0;
}

int fm_decoder_batch(fm_decoder *decoder, fm_wire batch)
{
    uint64_t number = fm_wire_get(&batch);
    int64_t time = get_time(&batch, 0);
    decoder->malformed += batch.bad;
    if (batch.bad || number <= decoder->batch_number)
        return 0;
    return get_batch(decoder, number, time, batch);
}

int fm_decoder_summary(fm_decoder *decoder, fm_wire batch)
{
    uint64_t number = fm_wire_get(&batch);
    int64_t time = get_time(&batch, 0);
    uint64_t type = fm_wire_get(&batch);
    fm_wire extent = fm_wire_get_sized(&batch);
    uint64_t first = fm_wire_get(&extent), last = fm_wire_get(&extent);
    int64_t end = get_time(&extent, 0);
    /* Only the segment itself has the history of those that were pruned before it. */
    bool after_pruning = !decoder->batch_number && first > 1;
    if (number || type != FM_RECORD_SUMMARY || extent.bad || first <= decoder->batch_number ||
        last < first || after_pruning)
        return 0;
    FM_TRY(get_batch(decoder, first, time, batch));
    decoder->batch_number = last;
    decoder->time = end;
    decoder->session->duration = FM_MAX(decoder->session->duration, end);
    return 1;
}

/* A child starts no sooner than its parent, and has the higher index. */
static int by_start(const void *left, const void *right)
{
    const fm_span *a = left, *b = right;
    if (a->start != b->start)
        return a->start > b->start ? 1 : -1;
    return (a->phase > b->phase) - (a->phase < b->phase);
}

/* Only tables of FM_DECODER_TIDIED. */
static void drop_lost_entries(fm_session *session)
{
    FM_KEEP(note, &session->notes, note->text[0]);
    FM_KEEP(peak, &session->phase_peaks, peak->phase != FM_NONE && peak->space != FM_NONE);
    FM_KEEP(span, &session->spans, span->phase != FM_NONE && fm_known(span->start));
    FM_KEEP(setting, &session->settings, setting->name && setting->value);
    FM_KEEP(holder, &session->holders, holder->description && holder->space != FM_NONE);
    FM_KEEP(state, &session->cache_states, state->space != FM_NONE);
    FM_SORT(&session->spans, by_start);
}

int fm_decoder_finish(fm_decoder *decoder)
{
    fm_session *session = decoder->session;
    FM_EACH (history, &decoder->histories) {
        fm_series *detail = &fm_schema_gauge(session, history->key)->series;
        FM_EACH (point, &detail->points)
            FM_TRY(fm_series_add_point(&history->series, session->resolution, *point));
        fm_series_free(detail);
        *detail = history->series;
        history->series = (fm_series){0};
    }
    drop_lost_entries(session);
    return 0;
}

void fm_decoder_free(fm_decoder *decoder)
{
    FM_EACH (history, &decoder->histories)
        fm_series_free(&history->series);
    FM_RELEASE(&decoder->histories);
    FM_RELEASE(&decoder->bases);
}
