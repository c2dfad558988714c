/* One space's stacks as a gzipped pprof profile.
 *
 * Protobuf messages merge when they are concatenated, so each entry is packed as a Profile of its
 * own, and no tree of them is ever held.
 */
#define ZLIB_CONST
#include <string.h>
#include <zlib.h>

#include "pprof.pb-c.h"
#include "render/export/export.h"

typedef struct writer {
    const fm_session *session;
    fm_buf raw;
    fm_map strings;
    uint32_t string_count;
    fm_map locations; /* by a hash of the frame: the id of its location and of its function */
    FM_VEC(uint64_t) stack;
} writer;

static void put(writer *out, const Fm__Pprof__Profile *part)
{
    char *room = fm_buf_room(&out->raw, fm__pprof__profile__get_packed_size(part));
    if (room)
        fm_buf_commit(&out->raw, fm__pprof__profile__pack(part, (uint8_t *)room));
}

static int64_t string(writer *out, const char *text)
{
    uint64_t key = fm_map_hash(text, strlen(text), 0);
    uint32_t index = fm_map_get(&out->strings, key);
    if (index != FM_NONE)
        return index;
    char *entry = (char *)text;
    Fm__Pprof__Profile part = FM__PPROF__PROFILE__INIT;
    part.n_string_table = 1;
    part.string_table = &entry;
    put(out, &part);
    out->raw.failed |= fm_map_put(&out->strings, key, out->string_count) < 0;
    return out->string_count++;
}

static uint64_t location(writer *out, const fm_frame *frame)
{
    int64_t identity[] = {string(out, frame->file),
                          string(out, frame->function ? frame->function : frame->file),
                          frame->line};
    uint64_t key = fm_map_hash(identity, sizeof identity, 0);
    uint32_t id = fm_map_get(&out->locations, key);
    if (id != FM_NONE)
        return id;
    id = (uint32_t)out->locations.count + 1;
    out->raw.failed |= fm_map_put(&out->locations, key, id) < 0;

    Fm__Pprof__Function function = FM__PPROF__FUNCTION__INIT, *functions = &function;
    function.has_id = function.has_name = function.has_filename = true;
    function.id = id;
    function.filename = identity[0];
    function.name = identity[1];
    Fm__Pprof__Line line = FM__PPROF__LINE__INIT, *lines = &line;
    line.has_function_id = true;
    line.function_id = id;
    line.has_line = fm_known(frame->line);
    line.line = frame->line;
    Fm__Pprof__Location place = FM__PPROF__LOCATION__INIT, *places = &place;
    place.has_id = true;
    place.id = id;
    place.n_line = 1;
    place.line = &lines;
    Fm__Pprof__Profile part = FM__PPROF__PROFILE__INIT;
    part.n_function = part.n_location = 1;
    part.function = &functions;
    part.location = &places;
    put(out, &part);
    return id;
}

static int put_site(writer *out, const fm_site *site)
{
    const fm_stacks *stacks = &out->session->stacks;
    out->stack.count = 0;
    bool grouped = (site->flags & (FM_SITE_IMPORT | FM_SITE_OVERFLOW)) ||
                   !fm_stacks_user_frame(stacks, site->stack);
    fm_frame group = fm_site_frame(out->session, site);
    if (grouped)
        FM_TRY(FM_PUSH(&out->stack, location(out, &group)));
    for (uint32_t node = site->stack; !grouped && node != FM_NONE;
         node = stacks->nodes.items[node].caller) {
        uint32_t frame = stacks->nodes.items[node].frame;
        if (frame != FM_NONE && stacks->frames.items[frame].file)
            FM_TRY(FM_PUSH(&out->stack, location(out, &stacks->frames.items[frame])));
    }

    Fm__Pprof__Label label = FM__PPROF__LABEL__INIT, *labels = &label;
    label.has_key = label.has_str = true;
    label.key = string(out, "device");
    label.str = string(out, out->session->spaces.items[site->space].name);
    int64_t values[] = {site->at[FM_AT_END], site->at[FM_AT_OOM], site->at[FM_AT_PEAK]};
    Fm__Pprof__Sample sample = FM__PPROF__SAMPLE__INIT, *samples = &sample;
    sample.n_location_id = out->stack.count;
    sample.location_id = out->stack.items;
    sample.n_value = FM_COUNT(values);
    sample.value = values;
    sample.n_label = 1;
    sample.label = &labels;
    Fm__Pprof__Profile part = FM__PPROF__PROFILE__INIT;
    part.n_sample = 1;
    part.sample = &samples;
    put(out, &part);
    return 0;
}

/* The types come first, as in any profile, so they name strings that are yet to be written. */
static void put_types(writer *out)
{
    static const char *const strings[] = {"", "bytes", "at_end", "at_oom", "inuse_space"};
    for (size_t i = 2; i < FM_COUNT(strings); i++) {
        Fm__Pprof__ValueType type = FM__PPROF__VALUE_TYPE__INIT, *types = &type;
        type.has_type = type.has_unit = true;
        type.type = (int64_t)i;
        type.unit = 1;
        Fm__Pprof__Profile part = FM__PPROF__PROFILE__INIT;
        part.n_sample_type = 1;
        part.sample_type = &types;
        /* pprof takes a second time for a second profile. The last type is the default. */
        part.has_time_nanos = i + 1 == FM_COUNT(strings) && fm_known(out->session->start_unix_ns);
        part.time_nanos = out->session->start_unix_ns;
        put(out, &part);
    }
    for (size_t i = 0; i < FM_COUNT(strings); i++)
        string(out, strings[i]);
}

static int gzip(fm_buf *out, const fm_buf *raw)
{
    FM_TRY(fm_buf_status(raw));
    z_stream stream = {.next_in = (const Bytef *)raw->data, .avail_in = (uInt)raw->size};
    if (raw->size > INT32_MAX || deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, 15 + 16,
                                              8, Z_DEFAULT_STRATEGY) != Z_OK)
        return fm_fail_memory();
    stream.avail_out = (uInt)deflateBound(&stream, raw->size);
    stream.next_out = (Bytef *)fm_buf_room(out, stream.avail_out);
    bool done = stream.next_out && deflate(&stream, Z_FINISH) == Z_STREAM_END;
    if (done)
        fm_buf_commit(out, stream.total_out);
    deflateEnd(&stream);
    return done ? 0 : fm_fail_memory();
}

int fm_export_pprof(fm_export *export)
{
    writer out = {0};
    uint32_t space;
    FM_TRY(fm_export_choose(&out.session, &space, export, true));
    put_types(&out);
    int rc = 0;
    FM_EACH (site, &out.session->sites)
        if (rc == 0 && site->space == space && !(site->flags & FM_SITE_MAPPED) &&
            (site->at[FM_AT_PEAK] || site->at[FM_AT_OOM] || site->at[FM_AT_END]))
            rc = put_site(&out, site);
    rc = rc < 0 ? rc : gzip(&export->text, &out.raw);
    fm_buf_free(&out.raw);
    fm_map_free(&out.strings);
    fm_map_free(&out.locations);
    FM_RELEASE(&out.stack);
    return rc;
}
