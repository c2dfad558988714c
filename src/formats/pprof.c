/* JAX's device memory profiles: one moment's live buffers, in pprof's format. */
#include <limits.h>
#include <string.h>
#include <strings.h>

#include "formats/readers.h"
#include "pprof.pb-c.h"

#define PROFILE_LIMIT ((size_t)(64 * FM_MIB))

enum {
    DEVICE_LIMIT = 4096,
    INLINED_LIMIT = 16, /* lines of one location */
};

typedef struct reader {
    fm_session *session;
    const char *name;
    Fm__Pprof__Profile *profile;
    size_t column; /* of each sample's values, the one that is live bytes */
    fm_map functions, locations;
    FM_VEC(int64_t) totals; /* by space */
    int64_t programs;       /* bytes of compiled code */
    size_t unsized;
} reader;

/* It starts with a sample type: a short message of small numbers. */
static bool recognise(fm_slice head)
{
    return head.size > 4 && head.data[0] == 0x0a && head.data[1] >= 2 && head.data[1] <= 8 &&
           head.data[2] == 0x08;
}

static const char *string(const reader *state, int64_t index)
{
    const Fm__Pprof__Profile *profile = state->profile;
    return (uint64_t)index < profile->n_string_table ? profile->string_table[index] : "";
}

static const char *label(const reader *state, const Fm__Pprof__Sample *sample, const char *key)
{
    for (size_t i = 0; i < sample->n_label; i++)
        if (strcmp(string(state, sample->label[i]->key), key) == 0)
            return string(state, sample->label[i]->str);
    return "";
}

/* From "cuda:0", "TPU_3(process=0,(1,0,0,1))" or "TFRT_CPU_0". */
static int find_space(uint32_t *out, reader *state, const char *device)
{
    if (!device[0] || strcasestr(device, "cpu") || strcmp(device, "host") == 0)
        return fm_session_space(out, state->session, FM_SPACE_HOST, "host");
    if (state->session->spaces.count >= DEVICE_LIMIT)
        return fm_fail(FM_EINPUT, "%s has more than the limit of %d devices", state->name,
                       DEVICE_LIMIT);
    const char *index = device + strcspn(device, "0123456789");
    fm_label name;
    snprintf(name.text, sizeof name.text, "%s%.*s", strncasecmp(device, "tpu", 3) ? "gpu" : "tpu",
             (int)FM_MIN(strspn(index, "0123456789"), 9), index);
    return fm_session_space(out, state->session, FM_SPACE_GPU, name.text);
}

static int push_line(uint32_t *stack, reader *state, const Fm__Pprof__Line *line)
{
    fm_session *session = state->session;
    uint32_t index = fm_map_get(&state->functions, line->function_id);
    const Fm__Pprof__Function *function = index == FM_NONE ? NULL : state->profile->function[index];
    fm_frame frame = {.kind = FM_FRAME_LOST, .line = FM_UNKNOWN};
    if (function) {
        frame.file = string(state, function->filename);
        frame.function = string(state, function->name);
        frame.line = line->line > 0 && line->line <= INT_MAX ? (int)line->line : FM_UNKNOWN;
        frame.kind = fm_frame_kind_of(frame.file);
    }
    if (function && !frame.file[0])
        return 0;
    FM_TRY(fm_stacks_frame(&index, &session->stacks, &session->pool, frame));
    return fm_stacks_push(stack, &session->stacks, *stack, index);
}

static int build_stack(uint32_t *out, reader *state, const Fm__Pprof__Sample *sample)
{
    static const Fm__Pprof__Line missing = FM__PPROF__LINE__INIT;
    *out = FM_NONE;
    for (size_t i = sample->n_location_id; i-- > 0;) {
        uint32_t index = fm_map_get(&state->locations, sample->location_id[i]);
        const Fm__Pprof__Location *place =
            index == FM_NONE ? NULL : state->profile->location[index];
        if (!place)
            FM_TRY(push_line(out, state, &missing));
        for (size_t j = place ? FM_MIN(place->n_line, INLINED_LIMIT) : 0; j-- > 0;)
            FM_TRY(push_line(out, state, place->line[j]));
    }
    return 0;
}

static int add_sample(reader *state, const Fm__Pprof__Sample *sample)
{
    fm_session *session = state->session;
    int64_t bytes = state->column < sample->n_value ? sample->value[state->column] : FM_UNKNOWN;
    bytes = bytes <= FM_BYTES_MAX ? bytes : FM_UNKNOWN;
    if (strcmp(label(state, sample, "kind"), "executable") == 0) {
        state->programs = fm_add_known(state->programs, bytes);
        return 0;
    }
    state->unsized += !fm_known(bytes);
    if (!fm_known(bytes))
        return 0;
    uint32_t space, stack, index;
    FM_TRY(find_space(&space, state, label(state, sample, "device")));
    FM_TRY(build_stack(&stack, state, sample));
    FM_TRY(fm_session_site(&index, session, space, stack, FM_UNKNOWN, 0));
    FM_TRY(FM_EXTEND(&state->totals, (size_t)space + 1));
    state->totals.items[space] = fm_add_known(state->totals.items[space], bytes);
    fm_site *site = &session->sites.items[index];
    site->at[FM_AT_PEAK] = site->at[FM_AT_END] = fm_add_known(site->at[FM_AT_END], bytes);
    return fm_site_sample(session, index, 0, site->at[FM_AT_END], FM_UNKNOWN);
}

static int find_column(reader *state)
{
    for (; state->column < state->profile->n_sample_type; state->column++) {
        const char *type = string(state, state->profile->sample_type[state->column]->type);
        if (strcmp(type, "space") == 0 || strcmp(type, "inuse_space") == 0)
            return 0;
    }
    return fm_fail(FM_EINPUT, "%s is a pprof profile that is cut short, or not of memory in use",
                   state->name);
}

static int fill(reader *state)
{
    const Fm__Pprof__Profile *profile = state->profile;
    fm_session *session = state->session;
    FM_TRY(find_column(state));
    for (size_t i = 0; i < profile->n_function; i++)
        FM_TRY(fm_map_put(&state->functions, profile->function[i]->id, (uint32_t)i));
    for (size_t i = 0; i < profile->n_location; i++)
        FM_TRY(fm_map_put(&state->locations, profile->location[i]->id, (uint32_t)i));
    for (size_t i = 0; i < profile->n_sample; i++)
        FM_TRY(add_sample(state, profile->sample[i]));
    for (uint32_t space = 0; space < state->totals.count; space++)
        FM_TRY(fm_space_sample(session, space, FM_ALLOCATED, 0, state->totals.items[space], 0));

    session->timeline = FM_TIMELINE_NONE;
    session->start_unix_ns = profile->time_nanos > 0 ? profile->time_nanos : FM_UNKNOWN;
    if (state->unsized)
        FM_TRY(fm_session_note(session, true, "%s gives no size for %zu samples of buffers.",
                               state->name, state->unsized));
    FM_TRY(fm_session_note(session, false, "%s",
                           state->totals.count
                               ? "These are the arrays alive at one moment, which need not be the "
                                 "peak. A compiled function's temporaries do not show."
                               : "No array was alive when the profile was taken."));
    if (state->programs <= 0)
        return 0;
    return fm_session_note(session, false, "Compiled programs take another %s.",
                           fm_bytes_label(state->programs).text);
}

static int read_all(fm_buf *out, fm_input *input)
{
    fm_slice chunk;
    int rc;
    while ((rc = fm_input_chunk(&chunk, input)) > 0) {
        if (out->size + chunk.size > PROFILE_LIMIT)
            return fm_fail(FM_EINPUT, "%s is larger than the limit of %s for a profile",
                           fm_input_name(input), fm_bytes_label(PROFILE_LIMIT).text);
        fm_buf_add(out, chunk.data, chunk.size);
    }
    return rc < 0 ? rc : fm_buf_status(out);
}

static int read_file(fm_job *out, fm_input *input, size_t resolution)
{
    reader state = {.name = fm_input_name(input)};
    fm_buf content = {0};
    int rc = read_all(&content, input);
    if (rc == 0)
        state.profile = fm__pprof__profile__unpack(NULL, content.size,
                                                   (const uint8_t *)fm_buf_string(&content));
    fm_buf_free(&content);
    if (!state.profile)
        return rc < 0 ? rc
                      : fm_fail(FM_EINPUT, "%s is a pprof profile that is damaged or cut short",
                                state.name);
    rc = fm_format_session(&state.session, out, resolution);
    rc = rc < 0 ? rc : fill(&state);
    fm__pprof__profile__free_unpacked(state.profile, NULL);
    fm_map_free(&state.functions);
    fm_map_free(&state.locations);
    FM_RELEASE(&state.totals);
    return rc;
}

const fm_file_format fm_pprof_format = {
    .name = "JAX memory profile", .recognise = recognise, .read = read_file};
