/* PyTorch's memory snapshots, as torch.cuda.memory._dump_snapshot() writes them. */
#include "formats/snapshot.h"

#include "formats/pickle.h"
#include "formats/readers.h"
#include "model/phases.h"

enum {
    PHASE_DEPTH = 64
};

#define LATEST_US (FM_BYTES_MAX / 256)

static void set_timeline(fm_session *session, fm_snapshot *snapshot)
{
    bool events = false, clock = true;
    int64_t start = LATEST_US;
    for (size_t i = 0; i < FM_COUNT(snapshot->devices); i++) {
        FM_EACH (event, &snapshot->devices[i].trace) {
            events = true;
            clock &= event->time_us > 0 && event->time_us < LATEST_US;
            start = FM_MIN(start, event->time_us);
        }
    }
    session->timeline = !events ? FM_TIMELINE_NONE : clock ? FM_TIMELINE_CLOCK : FM_TIMELINE_ORDER;
    snapshot->start_us = events && clock ? start : FM_UNKNOWN;
    session->start_unix_ns = events && clock ? start * 1000 : FM_UNKNOWN;
}

/* record_function() spans, such as the optimiser's step. */
static int add_phases(fm_session *session, const fm_snapshot *snapshot)
{
    size_t open[PHASE_DEPTH], depth = 0;
    int64_t time = 0;
    FM_EACH (annotation, &snapshot->annotations) {
        time = FM_MAX(time, (FM_MIN(annotation->time_us, LATEST_US) - snapshot->start_us) * 1000);
        if (annotation->starts && depth < PHASE_DEPTH) {
            fm_span span = {.process = FM_NONE, .start = time, .end = FM_UNKNOWN};
            uint32_t parent = depth ? session->spans.items[open[depth - 1]].phase : FM_NONE;
            FM_TRY(fm_session_phase(&span.phase, session, parent, annotation->name));
            session->phases.items[span.phase].count++;
            open[depth++] = session->spans.count;
            FM_TRY(FM_PUSH(&session->spans, span));
        }
        for (size_t i = depth; !annotation->starts && i-- > 0;) {
            if (session->phases.items[session->spans.items[open[i]].phase].name != annotation->name)
                continue;
            while (depth > i)
                session->spans.items[open[--depth]].end = time;
            break;
        }
    }
    return 0;
}

static int explain(fm_session *session, const fm_snapshot *snapshot, const char *name)
{
    if (snapshot->malformed)
        FM_TRY(fm_session_note(session, true,
                               "%s has %zu entries that make no sense; they were "
                               "left out.",
                               name, snapshot->malformed));
    if (snapshot->mismatches)
        FM_TRY(fm_session_note(session, true,
                               "%s never says when %zu allocations were freed, so they were left "
                               "out: the true peak may be higher.",
                               name, snapshot->mismatches));
    if (session->timeline == FM_TIMELINE_NONE)
        return fm_session_note(
            session, false,
            "This is one moment, which need not be the peak. For a timeline and "
            "every line, call torch.cuda.memory._record_memory_history() first.");
    if (snapshot->begins_late)
        FM_TRY(fm_session_note(
            session, false,
            "The history wrapped or began late, so an earlier peak would not show."));
    FM_EACH (site, &session->sites) {
        int64_t peak = session->spaces.items[site->space].levels[FM_ALLOCATED].peak;
        if (site->stack == FM_NONE && site->at[FM_AT_PEAK] > peak / 10)
            return fm_session_note(session, false,
                                   "<unknown> has no stack: it is older than the history, or from "
                                   "the backward pass. Start the history earlier, with more "
                                   "max_entries, to see more.");
    }
    return 0;
}

static int fill(fm_session *session, fm_snapshot *snapshot, fm_input *input)
{
    FM_TRY(fm_snapshot_parse(snapshot, session, input));
    set_timeline(session, snapshot);
    for (size_t i = 0; i < FM_COUNT(snapshot->devices); i++) {
        fm_snapshot_device *device = &snapshot->devices[i];
        uint32_t space;
        if (!device->segments.count && !device->trace.count)
            continue;
        FM_TRY(
            fm_session_space(&space, session, FM_SPACE_GPU, fm_format_gpu_name((int64_t)i).text));
        FM_TRY(fm_snapshot_replay(session, space, snapshot, device));
    }
    if (!session->spaces.count)
        return fm_fail(FM_EINPUT, "%s is a PyTorch snapshot with no GPU memory in it",
                       fm_input_name(input));
    if (session->timeline == FM_TIMELINE_CLOCK)
        FM_TRY(add_phases(session, snapshot));
    return explain(session, snapshot, fm_input_name(input));
}

static int read_file(fm_job *out, fm_input *input, size_t resolution)
{
    fm_session *session;
    FM_TRY(fm_format_session(&session, out, resolution));
    fm_snapshot snapshot = {0};
    int rc = fill(session, &snapshot, input);
    for (size_t i = 0; i < FM_COUNT(snapshot.devices); i++) {
        FM_RELEASE(&snapshot.devices[i].segments);
        FM_RELEASE(&snapshot.devices[i].blocks);
        FM_RELEASE(&snapshot.devices[i].trace);
    }
    FM_RELEASE(&snapshot.annotations);
    return rc;
}

const fm_file_format fm_snapshot_format = {
    .name = "PyTorch snapshot", .recognise = fm_pickle_recognise, .read = read_file};
