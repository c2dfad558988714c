/* Folds a snapshot's dictionaries into records as the pickle streams past. What a dictionary is
 * shows in its keys, so every layout is read alike and unknown keys cost nothing. */
#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "formats/pickle.h"
#include "formats/snapshot.h"

/* The content of each is an index into its table. */
enum {
    TEXT = FM_PICKLED_FIRST,
    FRAME,  /* a Python one */
    NATIVE, /* a C++ frame: its content is whether it is the autograd engine's */
    STACK,
    LIST,
    PIECE,
    SEGMENT,
    ANNOTATION,
    PRIVATE_POOL,
    SKIPPED, /* an event that changes nothing */
    ROOT,
};

/* clang-format off */
#define KEYS(X) \
    X(action) X(addr) X(size) X(time_us) X(device_free) X(frames) X(filename) X(name) X(line) \
    X(state) X(address) X(requested_size) X(history) X(real_size) X(blocks) X(device) \
    X(total_size) X(segment_type) X(segment_pool_id) X(is_expandable) X(segments) \
    X(device_traces) X(external_annotations) X(stage) X(PYTORCH_CUDA_ALLOC_CONF)
/* clang-format on */
/* clang-format off */
#define VALUES(X) \
    X(alloc) X(free_requested) X(free_completed) X(free) X(segment_alloc) X(segment_map) \
    X(segment_free) X(segment_unmap) X(oom) X(inactive) X(small) X(START)
/* clang-format on */
#define AS_ENUMERATOR(word) WORD_##word,
#define AS_STRING(word) #word,

/* These are the first texts, so a word's index says which it is. */
enum {
    KEYS(AS_ENUMERATOR) VALUES(AS_ENUMERATOR) WORDS
};
static const char *const words[] = {KEYS(AS_STRING) VALUES(AS_STRING)};

enum {
    KEY_COUNT = WORD_alloc,
    FRAME_LIMIT = 10000, /* of one stack: the outermost are dropped */
};

typedef struct list {
    size_t first, count;
    bool taken; /* each is unpacked once, or a small file could stand for a vast one */
} list;

typedef struct segment {
    fm_pool_segment shape;
    int64_t device;
    fm_pickled blocks;
} segment;

typedef struct parser {
    fm_snapshot *out;
    fm_session *session;
    const char *name;
    FM_VEC(const char *) texts;
    fm_map text_index, frame_index, stack_index;
    FM_VEC(list) lists;
    FM_VEC(fm_pickled) list_items;
    fm_pieces pieces;
    FM_VEC(segment) segments;
    FM_VEC(fm_annotation) annotations;
    fm_pickled root[KEY_COUNT];
} parser;

static int64_t number(fm_pickled value)
{
    return fm_pickled_as(value, FM_PICKLED_NUMBER);
}

static bool is(fm_pickled value, unsigned kind)
{
    return fm_known(fm_pickled_as(value, kind));
}

static const char *text(const parser *state, fm_pickled value)
{
    return is(value, TEXT) ? state->texts.items[fm_pickled_as(value, TEXT)] : NULL;
}

static int fold_text(fm_pickled *out, void *context, const char *data, size_t size)
{
    parser *state = context;
    uint64_t key = fm_map_hash(data, size, 0);
    uint32_t index = fm_map_get(&state->text_index, key);
    if (index == FM_NONE) {
        const char *kept;
        index = (uint32_t)state->texts.count;
        FM_TRY(fm_pool_keep_sized(&kept, &state->session->pool, data, size));
        FM_TRY(FM_PUSH(&state->texts, kept));
        FM_TRY(fm_map_put(&state->text_index, key, index));
    }
    *out = fm_pickled_make(TEXT, index);
    return 0;
}

static bool is_python(const char *file, int64_t line)
{
    static const char *const native[] = {".c",   ".cc", ".cpp", ".cu",  ".cuh", ".h",
                                         ".hpp", ".S",  ".tcc", ".inc", ".so"};
    const char *name = fm_text_basename(file);
    for (size_t i = 0; i < FM_COUNT(native); i++)
        if (fm_text_ends(name, native[i]))
            return false;
    /* C++'s own headers have no suffix. */
    return line > 0 && file[0] && strcmp(file, "??") != 0 && !strstr(file, "/c++/");
}

static int fold_frame(fm_pickled *out, parser *state, const fm_pickled *fields)
{
    fm_pickled identity[] = {fields[WORD_filename], fields[WORD_name], fields[WORD_line]};
    uint64_t key = fm_map_hash(identity, sizeof identity, 0);
    uint32_t index = fm_map_get(&state->frame_index, key);
    if (index == FM_NONE) {
        const char *file = text(state, identity[0]), *function = text(state, identity[1]);
        int64_t line = number(identity[2]);
        if (!is_python(file, line) || line > INT_MAX) {
            *out = fm_pickled_make(NATIVE, function && strstr(function, "torch::autograd::Engine"));
            return 0;
        }
        fm_frame frame = {fm_frame_kind_of(file), (int)line, file, function, NULL};
        FM_TRY(fm_stacks_frame(&index, &state->session->stacks, &state->session->pool, frame));
        FM_TRY(fm_map_put(&state->frame_index, key, index));
    }
    *out = fm_pickled_make(FRAME, index);
    return 0;
}

/* Frames come innermost first. The backward pass runs on threads that have no Python ones. */
static int build_stack(uint32_t *out, fm_session *session, const fm_pickled *frames, size_t count)
{
    bool backward = false;
    *out = FM_NONE;
    for (size_t i = count; i-- > 0;) {
        backward |= fm_pickled_as(frames[i], NATIVE) == 1;
        if (is(frames[i], FRAME))
            FM_TRY(fm_stacks_push(out, &session->stacks, *out,
                                  (uint32_t)fm_pickled_as(frames[i], FRAME)));
    }
    if (*out != FM_NONE || !backward)
        return 0;
    uint32_t frame;
    fm_frame group = {FM_FRAME_NATIVE, FM_UNKNOWN, "<backward>", "backward", NULL};
    FM_TRY(fm_stacks_frame(&frame, &session->stacks, &session->pool, group));
    return fm_stacks_push(out, &session->stacks, FM_NONE, frame);
}

static int fold_stack(fm_pickled *out, parser *state, const fm_pickled *frames, size_t count)
{
    uint64_t key = fm_map_hash(frames, count * sizeof *frames, 0);
    uint32_t plus_one = fm_map_get(&state->stack_index, key);
    if (plus_one == FM_NONE) {
        FM_TRY(build_stack(&plus_one, state->session, frames, count));
        FM_TRY(fm_map_put(&state->stack_index, key, ++plus_one));
    }
    *out = fm_pickled_make(STACK, (uint32_t)(plus_one - 1));
    return 0;
}

static int fold_list(fm_pickled *out, void *context, const fm_pickled *items, size_t count)
{
    parser *state = context;
    *out = FM_PICKLED_OTHER;
    if (!count)
        return 0;
    if (is(items[0], FRAME) || is(items[0], NATIVE))
        return fold_stack(out, state, items, FM_MIN(count, FRAME_LIMIT));
    if (count == 2 && fm_known(number(items[0])) && fm_known(number(items[1]))) {
        *out = number(items[0]) || number(items[1]) ? fm_pickled_make(PRIVATE_POOL, 0) : *out;
        return 0;
    }
    size_t first = state->list_items.count;
    if (first + count > FM_PICKLE_OBJECT_LIMIT)
        return fm_fail(FM_EINPUT, "%s has more objects than the limit of 268 million", state->name);
    FM_TRY(FM_EXTEND(&state->list_items, first + count));
    memcpy(state->list_items.items + first, items, count * sizeof *items);
    *out = fm_pickled_make(LIST, state->lists.count);
    return FM_PUSH(&state->lists, (list){first, count, false});
}

/* The items of a list that has not been taken yet; they last until the next list is folded. */
static size_t take_list(const fm_pickled **out, parser *state, fm_pickled value)
{
    list *it = is(value, LIST) ? &state->lists.items[fm_pickled_as(value, LIST)] : NULL;
    if (!it || it->taken) {
        state->out->malformed += it != NULL;
        return 0;
    }
    it->taken = true;
    *out = state->list_items.items + it->first;
    return it->count;
}

static int add_piece(fm_pickled *out, parser *state, fm_piece piece, fm_pickled frames)
{
    piece.stack = is(frames, STACK) ? (uint32_t)fm_pickled_as(frames, STACK) : piece.stack;
    *out = fm_pickled_make(PIECE, state->pieces.count);
    return FM_PUSH(&state->pieces, piece);
}

static int fold_event(fm_pickled *out, parser *state, const fm_pickled *fields)
{
    static const uint8_t actions[WORDS] = {
        [WORD_alloc] = FM_ACTION_ALLOC,
        [WORD_free_requested] = FM_ACTION_FREE_REQUESTED,
        [WORD_free_completed] = FM_ACTION_FREE,
        [WORD_free] = FM_ACTION_FREE,
        [WORD_segment_alloc] = FM_ACTION_SEGMENT_ALLOC,
        [WORD_segment_map] = FM_ACTION_SEGMENT_ALLOC,
        [WORD_segment_free] = FM_ACTION_SEGMENT_FREE,
        [WORD_segment_unmap] = FM_ACTION_SEGMENT_FREE,
        [WORD_oom] = FM_ACTION_OOM,
    };
    int64_t word = fm_pickled_as(fields[WORD_action], TEXT);
    fm_piece event = {.action = fm_known(word) && word < WORDS ? actions[word] : FM_ACTION_NONE,
                      .size = number(fields[WORD_size]),
                      .time_us = number(fields[WORD_time_us]),
                      .stack = FM_NONE};
    bool oom = event.action == FM_ACTION_OOM;
    event.address = number(fields[oom ? WORD_device_free : WORD_addr]);
    *out = event.action ? FM_PICKLED_OTHER : fm_pickled_make(SKIPPED, 0);
    if (!event.action || (!oom && (!fm_known(event.address) || !fm_known(event.size))))
        return 0;
    return add_piece(out, state, event, fields[WORD_frames]);
}

static int fold_block(fm_pickled *out, parser *state, const fm_pickled *fields)
{
    bool idle = fm_pickled_as(fields[WORD_state], TEXT) == WORD_inactive;
    fm_piece block = {.action = idle ? FM_ACTION_NONE : FM_ACTION_BLOCK,
                      .address = number(fields[WORD_address]),
                      .size = number(fields[WORD_requested_size]),
                      .extent = number(fields[WORD_size]),
                      .stack = FM_NONE};
    /* Before PyTorch 2.1 a block's stack was in its history, newest first. */
    const fm_pickled *history;
    if (take_list(&history, state, fields[WORD_history]) && is(history[0], PIECE)) {
        const fm_piece *newest = &state->pieces.items[fm_pickled_as(history[0], PIECE)];
        block.stack = newest->stack;
        block.size = fm_known(block.size) ? block.size : newest->size;
    }
    block.size = fm_known(block.size) ? block.size : block.extent;
    return add_piece(out, state, block, fields[WORD_frames]);
}

static int fold_segment(fm_pickled *out, parser *state, const fm_pickled *fields)
{
    bool small = fm_pickled_as(fields[WORD_segment_type], TEXT) == WORD_small;
    segment added = {
        .shape = {.address = number(fields[WORD_address]),
                  .size = number(fields[WORD_total_size]),
                  .private_pool = is(fields[WORD_segment_pool_id], PRIVATE_POOL)},
        .device = fields[WORD_device] ? number(fields[WORD_device]) : 0,
        .blocks = fields[WORD_blocks],
    };
    if (number(fields[WORD_is_expandable]) > 0)
        added.shape.page = small ? 2 * FM_MIB : 20 * FM_MIB;
    *out = fm_pickled_make(SEGMENT, state->segments.count);
    return FM_PUSH(&state->segments, added);
}

static int fold_rare(fm_pickled *out, parser *state, const fm_pickled *fields, uint64_t present)
{
    const char *name = text(state, fields[WORD_name]);
    const char *setting = text(state, fields[WORD_PYTORCH_CUDA_ALLOC_CONF]);
    if (fields[WORD_stage] && name && fm_known(number(fields[WORD_time_us]))) {
        bool starts = fm_pickled_as(fields[WORD_stage], TEXT) == WORD_START;
        *out = fm_pickled_make(ANNOTATION, state->annotations.count);
        return FM_PUSH(&state->annotations,
                       (fm_annotation){name, number(fields[WORD_time_us]), starts});
    }
    if (present >> WORD_segments & 1) {
        memcpy(state->root, fields, sizeof state->root);
        *out = fm_pickled_make(ROOT, 0);
    }
    if (!setting || !setting[0] || state->session->settings.count)
        return 0;
    return FM_PUSH(&state->session->settings,
                   (fm_setting){words[WORD_PYTORCH_CUDA_ALLOC_CONF], setting});
}

static int fold_dictionary(fm_pickled *out, void *context, const fm_pickled *items, size_t count)
{
    parser *state = context;
    fm_pickled fields[KEY_COUNT] = {0};
    uint64_t present = 0;
    for (size_t i = 0; i < count; i += 2) {
        int64_t key = fm_pickled_as(items[i], TEXT);
        if (fm_known(key) && key < KEY_COUNT) {
            fields[key] = items[i + 1];
            present |= (uint64_t)1 << key;
        }
    }
    *out = FM_PICKLED_OTHER;
    if (is(fields[WORD_action], TEXT))
        return fold_event(out, state, fields);
    if (is(fields[WORD_filename], TEXT))
        return fold_frame(out, state, fields);
    if (fields[WORD_state] && fm_known(number(fields[WORD_size])))
        return fold_block(out, state, fields);
    if (fm_known(number(fields[WORD_total_size])) && fm_known(number(fields[WORD_address])))
        return fold_segment(out, state, fields);
    if (fields[WORD_real_size])
        return add_piece(out, state,
                         (fm_piece){.size = number(fields[WORD_real_size]), .stack = FM_NONE},
                         fields[WORD_frames]);
    return fold_rare(out, state, fields, present);
}

static int too_many_devices(const parser *state)
{
    return fm_fail(FM_EINPUT, "%s has more than the limit of %d devices", state->name,
                   FM_SNAPSHOT_DEVICE_LIMIT);
}

static int unpack_segment(parser *state, const segment *from)
{
    if (!fm_known(from->device) || from->device >= FM_SNAPSHOT_DEVICE_LIMIT)
        return too_many_devices(state);
    fm_snapshot_device *device = &state->out->devices[from->device];
    FM_TRY(FM_PUSH(&device->segments, from->shape));
    const fm_pickled *items;
    int64_t address = from->shape.address;
    for (size_t i = 0, count = take_list(&items, state, from->blocks); i < count; i++) {
        int64_t index = fm_pickled_as(items[i], PIECE);
        state->out->malformed += !fm_known(index);
        if (!fm_known(index))
            continue;
        /* Old blocks have no address, but they lie end to end. */
        fm_piece block = state->pieces.items[index];
        block.address = fm_known(block.address) ? block.address : address;
        address = fm_add_known(block.address, block.extent);
        if (block.action == FM_ACTION_BLOCK)
            FM_TRY(FM_PUSH(&device->blocks, block));
    }
    return 0;
}

static int unpack_trace(fm_pieces *out, parser *state, fm_pickled trace)
{
    const fm_pickled *items;
    size_t count = take_list(&items, state, trace);
    /* A free is requested, then completed. A trace can be told to leave out either. */
    fm_action release = FM_ACTION_FREE_REQUESTED;
    for (size_t i = 0; i < count && release != FM_ACTION_FREE; i++)
        if (is(items[i], PIECE) &&
            state->pieces.items[fm_pickled_as(items[i], PIECE)].action == FM_ACTION_FREE)
            release = FM_ACTION_FREE;
    for (size_t i = 0; i < count; i++) {
        state->out->malformed += !is(items[i], PIECE) && !is(items[i], SKIPPED);
        if (!is(items[i], PIECE))
            continue;
        fm_piece event = state->pieces.items[fm_pickled_as(items[i], PIECE)];
        event.action = event.action == release ? FM_ACTION_FREE : event.action;
        if (event.action && event.action != FM_ACTION_FREE_REQUESTED &&
            event.action != FM_ACTION_BLOCK)
            FM_TRY(FM_PUSH(out, event));
    }
    return 0;
}

static int unpack(parser *state, fm_pickled outermost)
{
    /* PyTorch 1.13 and memory_snapshot() give the segments alone. */
    bool bare = is(outermost, LIST) && state->segments.count;
    if (!bare && !is(outermost, ROOT))
        return fm_fail(FM_EABSENT, "%s is a pickle, but not a PyTorch memory snapshot",
                       state->name);
    const fm_pickled *items;
    size_t count = take_list(&items, state, bare ? outermost : state->root[WORD_segments]);
    for (size_t i = 0; i < count; i++) {
        state->out->malformed += !is(items[i], SEGMENT);
        if (is(items[i], SEGMENT))
            FM_TRY(unpack_segment(state, &state->segments.items[fm_pickled_as(items[i], SEGMENT)]));
    }
    count = take_list(&items, state, state->root[WORD_device_traces]);
    if (count > FM_SNAPSHOT_DEVICE_LIMIT)
        return too_many_devices(state);
    for (size_t i = 0; i < count; i++)
        FM_TRY(unpack_trace(&state->out->devices[i].trace, state, items[i]));
    count = take_list(&items, state, state->root[WORD_external_annotations]);
    for (size_t i = 0; i < count; i++)
        if (is(items[i], ANNOTATION))
            FM_TRY(FM_PUSH(&state->out->annotations,
                           state->annotations.items[fm_pickled_as(items[i], ANNOTATION)]));
    return 0;
}

int fm_snapshot_parse(fm_snapshot *out, fm_session *session, fm_input *input)
{
    static const fm_pickle_folder folder = {fold_text, fold_list, fold_dictionary};
    parser state = {.out = out, .session = session, .name = fm_input_name(input)};
    fm_pickled value = 0;
    int rc = 0;
    for (size_t i = 0; i < FM_COUNT(words) && rc == 0; i++)
        rc = fold_text(&value, &state, words[i], strlen(words[i]));
    rc = rc < 0 ? rc : fm_pickle_read(&value, input, &folder, &state);
    rc = rc < 0 ? rc : unpack(&state, value);
    FM_RELEASE(&state.texts);
    fm_map_free(&state.text_index);
    fm_map_free(&state.frame_index);
    fm_map_free(&state.stack_index);
    FM_RELEASE(&state.lists);
    FM_RELEASE(&state.list_items);
    FM_RELEASE(&state.pieces);
    FM_RELEASE(&state.segments);
    FM_RELEASE(&state.annotations);
    return rc;
}
