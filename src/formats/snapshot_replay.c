/* One device's history. A trace is a ring that may have lost its start, but the end state is always
 * whole: so it is first undone from the end, to find what it started from, and then played. */
#include "formats/snapshot.h"

enum {
    BLOCK_ROUNDING = 512,
    SITE_TICKS = 512, /* a site gets at most this many points */
};

/* A site's bytes now, and since its last point. */
typedef struct tally {
    fm_point point;
    bool changed;
} tally;

typedef struct replay {
    fm_session *session;
    uint32_t space;
    fm_snapshot *snapshot;
    fm_snapshot_device *device;
    size_t oom, ooms;                 /* the last one's place in the trace, and their number */
    FM_VEC(fm_piece *) live_at_oom;   /* blocks and frees */
    fm_pool_segments segments_at_oom; /* those of size 0 had not been made yet */
    int64_t allocated, reserved;
    FM_VEC(tally) tallies; /* by site */
    FM_VEC(uint32_t) changed;
} replay;

/* Sizes in a damaged file need not add up. */
static int64_t shift(int64_t total, int64_t change)
{
    return FM_MIN(FM_MAX(total + change, 0), FM_BYTES_MAX);
}

static int64_t change_in(const fm_piece *event, fm_action rise, fm_action fall)
{
    return event->action == rise ? event->size : event->action == fall ? -event->size : 0;
}

static int64_t allocated_change(const fm_piece *event)
{
    return change_in(event, FM_ACTION_ALLOC, FM_ACTION_FREE);
}

static int64_t reserved_change(const fm_piece *event)
{
    return change_in(event, FM_ACTION_SEGMENT_ALLOC, FM_ACTION_SEGMENT_FREE);
}

/* The blocks and then the trace, as one numbering. */
static fm_piece *piece_at(const fm_snapshot_device *device, size_t index)
{
    size_t blocks = device->blocks.count;
    return index < blocks ? &device->blocks.items[index] : &device->trace.items[index - blocks];
}

static bool is_older(const fm_piece *piece)
{
    return (piece->action == FM_ACTION_BLOCK || piece->action == FM_ACTION_FREE) && !piece->paired;
}

static int freeze_oom(replay *state, size_t oom)
{
    fm_snapshot_device *device = state->device;
    state->oom = oom;
    FM_EACH (block, &device->blocks)
        if (is_older(block))
            FM_TRY(FM_PUSH(&state->live_at_oom, block));
    for (size_t i = oom; i < device->trace.count; i++)
        if (is_older(&device->trace.items[i]))
            FM_TRY(FM_PUSH(&state->live_at_oom, &device->trace.items[i]));
    return 0;
}

/* Gives each free the stack of its allocation, and leaves unpaired what is older than the trace. */
static int undo_blocks(replay *state, fm_map *live)
{
    fm_snapshot_device *device = state->device;
    for (size_t i = 0; i < device->blocks.count; i++)
        FM_TRY(fm_map_put(live, (uint64_t)device->blocks.items[i].address, (uint32_t)i));
    for (size_t i = device->trace.count; i-- > 0;) {
        fm_piece *event = &device->trace.items[i];
        if (event->action == FM_ACTION_OOM && !state->ooms++)
            FM_TRY(freeze_oom(state, i));
        if (event->action == FM_ACTION_FREE) {
            event->stack = FM_NONE; /* it says where the block was freed */
            FM_TRY(
                fm_map_put(live, (uint64_t)event->address, (uint32_t)(device->blocks.count + i)));
        }
        if (event->action != FM_ACTION_ALLOC)
            continue;
        uint32_t index = fm_map_get(live, (uint64_t)event->address);
        if (index == FM_NONE) {
            state->snapshot->mismatches++;
            event->action = FM_ACTION_NONE;
            continue;
        }
        fm_piece *fate = piece_at(device, index);
        fm_map_remove(live, (uint64_t)event->address);
        fate->stack = event->stack = event->stack == FM_NONE ? fate->stack : event->stack;
        fate->paired = true;
        event->size = fate->size;
    }
    return 0;
}

static int undo_segments(replay *state, fm_map *index)
{
    fm_pool_segments *segments = &state->segments_at_oom;
    FM_EACH (segment, &state->device->segments) {
        FM_TRY(fm_map_put(index, (uint64_t)segment->address, (uint32_t)segments->count));
        FM_TRY(FM_PUSH(segments, *segment));
    }
    for (size_t i = state->device->trace.count; i-- > state->oom;) {
        const fm_piece *event = &state->device->trace.items[i];
        uint32_t known = fm_map_get(index, (uint64_t)event->address);
        if (event->action == FM_ACTION_SEGMENT_ALLOC && known < segments->count)
            segments->items[known].size = 0;
        if (event->action != FM_ACTION_SEGMENT_FREE)
            continue;
        FM_TRY(fm_map_put(index, (uint64_t)event->address, (uint32_t)segments->count));
        FM_TRY(
            FM_PUSH(segments, (fm_pool_segment){.address = event->address, .size = event->size}));
    }
    return 0;
}

static int lay_out_oom(replay *state)
{
    fm_map index = {0};
    fm_pieces blocks = {0};
    int rc = undo_segments(state, &index);
    FM_EACH (each, &state->live_at_oom) {
        fm_piece block = **each;
        if (block.action == FM_ACTION_FREE)
            block.extent = (block.size + BLOCK_ROUNDING - 1) / BLOCK_ROUNDING * BLOCK_ROUNDING;
        rc = rc < 0 ? rc : FM_PUSH(&blocks, block);
    }
    if (rc == 0)
        rc = fm_snapshot_lay_out(state->session, state->space, FM_AT_OOM, &state->segments_at_oom,
                                 &blocks);
    FM_RELEASE(&blocks);
    fm_map_free(&index);
    return rc;
}

static int charge(replay *state, uint32_t stack, int64_t change, int64_t time)
{
    uint32_t site;
    FM_TRY(fm_session_site(&site, state->session, state->space, stack, FM_UNKNOWN, 0));
    FM_TRY(FM_EXTEND(&state->tallies, (size_t)site + 1));
    tally *it = &state->tallies.items[site];
    int64_t bytes = shift(it->point.last, change);
    state->allocated = shift(state->allocated, change);
    if (it->changed) {
        it->point = (fm_point){it->point.time, FM_MIN(it->point.low, bytes),
                               FM_MAX(it->point.high, bytes), bytes};
        return 0;
    }
    *it = (tally){{time, bytes, bytes, bytes}, true};
    return FM_PUSH(&state->changed, site);
}

static int flush_sites(replay *state, bool starting)
{
    FM_EACH (index, &state->changed) {
        tally *it = &state->tallies.items[*index];
        fm_site *site = &state->session->sites.items[*index];
        it->changed = false;
        it->point.low = starting ? it->point.last : it->point.low;
        site->high = FM_MAX(site->high, it->point.high);
        FM_TRY(fm_series_add_point(&site->series, 0, it->point));
    }
    state->changed.count = 0;
    return 0;
}

static void freeze(replay *state, fm_moment moment)
{
    for (size_t i = 0; i < state->tallies.count; i++)
        if (state->session->sites.items[i].space == state->space)
            state->session->sites.items[i].at[moment] = state->tallies.items[i].point.last;
}

static int sample(replay *state, fm_level level, int64_t time)
{
    int64_t bytes = level == FM_ALLOCATED ? state->allocated : state->reserved;
    return fm_space_sample(state->session, state->space, level, time, bytes, bytes);
}

static int start(replay *state)
{
    fm_snapshot_device *device = state->device;
    for (size_t i = 0; i < device->blocks.count + device->trace.count; i++)
        if (is_older(piece_at(device, i)))
            FM_TRY(charge(state, piece_at(device, i)->stack, piece_at(device, i)->size, 0));
    FM_EACH (segment, &device->segments)
        state->reserved = shift(state->reserved, segment->size);
    for (size_t i = device->trace.count; i-- > 0;)
        state->reserved = shift(state->reserved, -reserved_change(&device->trace.items[i]));
    state->snapshot->begins_late |= state->reserved > 0;
    FM_TRY(flush_sites(state, true));
    FM_TRY(sample(state, FM_ALLOCATED, 0));
    return sample(state, FM_RESERVED, 0);
}

/* How many events have happened when the peak is first reached. */
static size_t events_to_peak(const replay *state)
{
    int64_t bytes = state->allocated, peak = bytes;
    size_t count = 0;
    for (size_t i = 0; i < state->device->trace.count; i++) {
        bytes = shift(bytes, allocated_change(&state->device->trace.items[i]));
        count = bytes > peak ? i + 1 : count;
        peak = FM_MAX(peak, bytes);
    }
    return count;
}

static int64_t time_of(const replay *state, size_t index)
{
    int64_t start_us = state->snapshot->start_us;
    if (!fm_known(start_us))
        return (int64_t)index + 1;
    int64_t since = state->device->trace.items[index].time_us - start_us;
    return FM_MIN(FM_MAX(since, 0), FM_BYTES_MAX / 1000) * 1000;
}

static int add_refusal(replay *state, int64_t time)
{
    const fm_pieces *trace = &state->device->trace;
    fm_event event = fm_event_blank(FM_EVENT_REFUSAL);
    event.space = state->space;
    event.stack = trace->items[state->oom].stack;
    event.time = time;
    event.bytes = trace->items[state->oom].size;
    event.free = trace->items[state->oom].device_free;
    event.count = (int64_t)state->ooms;
    event.levels[FM_ALLOCATED] = state->allocated;
    event.levels[FM_RESERVED] = state->reserved;
    for (size_t i = state->oom; i < trace->count; i++)
        if (trace->items[i].action == FM_ACTION_ALLOC)
            event.flags |= time_of(state, i) - time > FM_SURVIVAL
                               ? FM_EVENT_RESUMED | FM_EVENT_SURVIVED
                               : FM_EVENT_RESUMED;
    freeze(state, FM_AT_OOM);
    state->session->duration = FM_MAX(state->session->duration, time);
    return FM_PUSH(&state->session->events, event);
}

static int play(replay *state)
{
    const fm_pieces *trace = &state->device->trace;
    size_t to_peak = events_to_peak(state);
    int64_t tick = trace->count ? time_of(state, trace->count - 1) / SITE_TICKS + 1 : 1;
    int64_t time = 0, flush_due = tick;
    freeze(state, FM_AT_PEAK);
    for (size_t i = 0; i < trace->count; i++) {
        const fm_piece *event = &trace->items[i];
        time = FM_MAX(time, time_of(state, i));
        if (time >= flush_due) {
            FM_TRY(flush_sites(state, false));
            flush_due = time + tick;
        }
        if (allocated_change(event)) {
            FM_TRY(charge(state, event->stack, allocated_change(event), time));
            FM_TRY(sample(state, FM_ALLOCATED, time));
        } else if (reserved_change(event)) {
            state->reserved = shift(state->reserved, reserved_change(event));
            FM_TRY(sample(state, FM_RESERVED, time));
        } else if (state->ooms && i == state->oom) {
            FM_TRY(add_refusal(state, time));
        }
        if (i + 1 == to_peak)
            freeze(state, FM_AT_PEAK);
    }
    freeze(state, FM_AT_END);
    return flush_sites(state, false);
}

int fm_snapshot_replay(fm_session *session, uint32_t space, fm_snapshot *snapshot,
                       fm_snapshot_device *device)
{
    replay state = {.session = session, .space = space, .snapshot = snapshot, .device = device};
    bool expandable = false;
    FM_EACH (segment, &device->segments)
        expandable |= segment->page > 0;
    session->spaces.items[space].flags |= expandable ? FM_SPACE_EXPANDABLE : 0;

    fm_map live = {0};
    int rc = undo_blocks(&state, &live);
    fm_map_free(&live);
    rc = rc < 0 ? rc : start(&state);
    rc = rc < 0 ? rc : play(&state);
    /* Expandable segments merge and split as pages come and go, which a trace does not tell. */
    if (rc == 0 && state.ooms && !expandable)
        rc = lay_out_oom(&state);
    if (rc == 0)
        rc = fm_snapshot_lay_out(session, space, FM_AT_END, &device->segments, &device->blocks);
    FM_RELEASE(&state.live_at_oom);
    FM_RELEASE(&state.segments_at_oom);
    FM_RELEASE(&state.tallies);
    FM_RELEASE(&state.changed);
    return rc;
}
