/* memory_profiler's .dat: for each run a CMDLINE, then MEM, CHLD and FUNC lines, in MiB. */
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "formats/readers.h"
#include "model/phases.h"

#define GAPS " \t"

enum {
    RUN_LIMIT = 10000,
    CHILD_LIMIT = 10000,
    DEPTH_LIMIT = 64, /* calls below this depth count as part of their caller */
};

typedef struct mark {
    const char *name;
    int64_t start, end; /* Unix time */
    int64_t bytes;      /* the more of those on entry and on exit */
} mark;

typedef struct reader {
    fm_job *job;
    fm_input *input;
    size_t resolution;
    fm_session *run;
    fm_map children; /* the run's processes, by label */
    /* The profiled process writes these itself, so they may come before their run's CMDLINE. */
    FM_VEC(mark) marks;
    fm_pool names;
} reader;

static bool recognise(fm_slice head)
{
    fm_slice line;
    for (int row = 0; row < 8 && fm_slice_line(&line, &head); row++) {
        const char *text = line.data + strspn(line.data, GAPS);
        char last = line.data[line.size - 1];
        bool reading = fm_text_starts(text, "MEM ") || fm_text_starts(text, "FUNC ");
        if (fm_text_starts(text, "CMDLINE ") || (reading && last >= '0' && last <= '9'))
            return true;
    }
    return false;
}

static bool read_field(long double *out, char **rest)
{
    fm_number number;
    const char *text = strtok_r(NULL, GAPS, rest);
    if (!text || !fm_number_read(&number, text) || *number.rest)
        return false;
    *out = number.value;
    return true;
}

/* A size and a Unix time. The size is -1 when the process had gone. */
static bool read_reading(int64_t *bytes, int64_t *time, char **rest)
{
    long double mib, seconds;
    if (!read_field(&mib, rest) || !read_field(&seconds, rest) || seconds < 1e9L || seconds > 8e9L)
        return false;
    *bytes = fm_number_bytes(mib, FM_MIB);
    *time = (int64_t)(seconds * 1e6L + 0.5L) * 1000;
    return fm_known(*bytes) || mib == -1;
}

static int begin_run(reader *state, const char *command)
{
    if (state->job->sessions.count >= RUN_LIMIT)
        return fm_fail(FM_EINPUT, "%s has more than the limit of %d runs",
                       fm_input_name(state->input), RUN_LIMIT);
    uint32_t space;
    fm_map_free(&state->children);
    FM_TRY(fm_format_session(&state->run, state->job, state->resolution));
    FM_TRY(fm_session_space(&space, state->run, FM_SPACE_HOST, "host"));
    return fm_pool_keep(&state->run->command, &state->run->pool, command);
}

static int add_child_reading(reader *state, int64_t label, int64_t time, int64_t bytes)
{
    fm_session *run = state->run;
    uint32_t share, process = fm_map_get(&state->children, (uint64_t)label);
    if (process == FM_NONE) {
        char name[32];
        fm_process child = fm_process_blank();
        snprintf(name, sizeof name, "child %d", (int)label);
        process = (uint32_t)run->processes.count;
        FM_TRY(fm_pool_keep(&child.command, &run->pool, name));
        FM_TRY(FM_PUSH(&run->processes, child));
        FM_TRY(fm_map_put(&state->children, (uint64_t)label, process));
    }
    FM_TRY(fm_session_share(&share, run, process, 0));
    /* A child is stamped a little after its MEM line, which is what times the run. */
    return fm_share_sample(run, share, FM_USED, FM_MAX(FM_MIN(time, run->duration), 0), bytes,
                           bytes);
}

/* Returns 1 if the line made sense. */
static int read_line(reader *state, char *text)
{
    char *rest;
    const char *tag = strtok_r(text, GAPS, &rest);
    if (!tag)
        return 1;
    if (strcmp(tag, "CMDLINE") == 0) {
        FM_TRY(begin_run(state, rest + strspn(rest, GAPS)));
        return 1;
    }
    int64_t bytes, time;
    if (strcmp(tag, "FUNC") == 0) {
        mark added = {.name = strtok_r(NULL, GAPS, &rest)};
        if (!added.name || !read_reading(&added.bytes, &added.start, &rest) ||
            !read_reading(&bytes, &added.end, &rest) || added.end < added.start)
            return 0;
        added.bytes = FM_MAX(added.bytes, bytes);
        FM_TRY(fm_pool_keep(&added.name, &state->names, added.name));
        FM_TRY(FM_PUSH(&state->marks, added));
        return 1;
    }
    bool child = strcmp(tag, "CHLD") == 0;
    int64_t label = child ? fm_text_number(strtok_r(NULL, GAPS, &rest)) : 0;
    if ((!child && strcmp(tag, "MEM") != 0) || !fm_known(label) || label >= CHILD_LIMIT ||
        !read_reading(&bytes, &time, &rest) || strtok_r(NULL, GAPS, &rest))
        return 0;
    if (!state->run)
        FM_TRY(begin_run(state, NULL));
    if (!fm_known(state->run->start_unix_ns))
        state->run->start_unix_ns = time;
    time -= state->run->start_unix_ns;
    FM_TRY(child ? add_child_reading(state, label, time, bytes)
                 : fm_format_sample(state->run, 0, time, bytes));
    return 1;
}

static int outermost_first(const void *left, const void *right)
{
    const mark *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->end < b->end) - (a->end > b->end);
}

/* A mark's own figures count for its phase, which may fall between two samples. */
static int enter_phase(fm_session *run, uint32_t phase, int64_t bytes)
{
    run->phases.items[phase].count++;
    if (phase == run->phase_peaks.count)
        FM_TRY(FM_PUSH(&run->phase_peaks, fm_phase_peak_blank(phase, 0)));
    for (; phase != FM_NONE; phase = run->phases.items[phase].parent) {
        int64_t *peak = &run->phase_peaks.items[phase].levels[FM_USED];
        *peak = FM_MAX(*peak, bytes);
    }
    return 0;
}

static int add_phases(fm_session *run, const mark *marks, size_t count)
{
    fm_span open[DEPTH_LIMIT];
    size_t depth = 0;
    int64_t most = FM_UNKNOWN;
    for (const mark *each = marks; each < marks + count; each++) {
        if (!fm_known(run->start_unix_ns))
            run->start_unix_ns = each->start;
        fm_span span = {.process = FM_NONE,
                        .start = FM_MAX(each->start - run->start_unix_ns, 0),
                        .end = FM_MAX(each->end - run->start_unix_ns, 0)};
        most = FM_MAX(most, each->bytes);
        while (depth && open[depth - 1].end < span.end)
            depth--;
        if (depth == DEPTH_LIMIT)
            continue;
        FM_TRY(fm_session_phase(&span.phase, run, depth ? open[depth - 1].phase : FM_NONE,
                                each->name));
        FM_TRY(enter_phase(run, span.phase, each->bytes));
        run->duration = FM_MAX(run->duration, span.end);
        open[depth++] = span;
        FM_TRY(FM_PUSH(&run->spans, span));
    }
    int64_t peak = run->spaces.items[0].levels[FM_USED].peak;
    if (most <= peak + peak / 20)
        return 0;
    return fm_session_note(run, true,
                           "The function marks saw %s, more than any sample: the true peak fell "
                           "outside the samples.",
                           fm_bytes_label(most).text);
}

static int note_children(fm_session *run)
{
    int64_t most = FM_UNKNOWN;
    FM_EACH (share, &run->shares)
        most = FM_MAX(most, share->levels[FM_USED].peak);
    if (!fm_known(most))
        return 0;
    run->process_count = (int64_t)run->shares.count + 1;
    return fm_session_note(run, false,
                           "Children (%zu) used up to %s each. The file does not say whether the "
                           "peak includes them.",
                           run->shares.count, fm_bytes_label(most).text);
}

static int finish(reader *state)
{
    if (!state->run && state->marks.count)
        FM_TRY(begin_run(state, NULL));
    FM_SORT(&state->marks, outermost_first);
    fm_session **runs = state->job->sessions.items;
    size_t count = state->job->sessions.count, taken = 0;
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        size_t first = taken;
        while (taken < state->marks.count &&
               (i + 1 == count || state->marks.items[taken].start < runs[i + 1]->start_unix_ns))
            taken++;
        if (taken > first)
            FM_TRY(add_phases(runs[i], state->marks.items + first, taken - first));
        FM_TRY(note_children(runs[i]));
        any |= fm_known(runs[i]->start_unix_ns);
    }
    return any ? 0 : fm_fail(FM_EINPUT, "%s has no readings", fm_input_name(state->input));
}

static int read_file(fm_job *out, fm_input *input, size_t resolution)
{
    reader state = {.job = out, .input = input, .resolution = resolution};
    fm_input_line line;
    int rc;
    while ((rc = fm_input_next_line(&line, input)) > 0) {
        rc = strlen(line.text) == line.size ? read_line(&state, line.text) : 0;
        if (rc < 0)
            break;
        if (!rc)
            fm_input_skip(input, line.number, "it is not a whole MEM, CHLD or FUNC record");
    }
    rc = rc < 0 ? rc : finish(&state);
    FM_RELEASE(&state.marks);
    fm_map_free(&state.children);
    fm_pool_free(&state.names);
    return rc;
}

const fm_file_format fm_mprof_format = {
    .name = "mprof recording", .whole = true, .recognise = recognise, .read = read_file};
