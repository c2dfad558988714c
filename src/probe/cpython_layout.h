/* Where each version of CPython keeps what a stack walk reads, on 64-bit little-endian machines.
 * The tests compare every figure with that version's own headers. */
#pragma once

#include <stdint.h>

/* Offsets that are the same in every supported version. */
enum {
    FM_PY_OBJECT_TYPE = 8,
    FM_PY_OBJECT_SIZE = 16, /* also a string's length */
    FM_PY_TYPE_NAME = 24,
    FM_PY_TYPE_BASICSIZE = 32,
    FM_PY_TYPE_DEALLOC = 48,
    FM_PY_BYTES_DATA = 32,
    FM_PY_STRING_STATE = 32,
    FM_PY_THREAD_NEXT = 8,
    FM_PY_MODULE_METHODS = 64,
};

/* Those that only the census reads. */
enum {
    FM_PY_TYPE_CALL = 128,
    FM_PY_TYPE_FLAGS = 168,
    FM_PY_TYPE_TRAVERSE = 184,
    FM_PY_TYPE_MEMBERS = 240,
    FM_PY_TYPE_BASE = 256,
    FM_PY_TYPE_DICT = 264,
    FM_PY_TYPE_GET = 272,
    FM_PY_TYPE_DICT_OFFSET = 288,
    FM_PY_MANAGED_DICT_OFFSET = -24,
    FM_PY_ITEMS = 24, /* the pointer to those of a list or an array.array */
    FM_PY_ARRAY_FORMAT = 40,
    FM_PY_BYTEARRAY_DATA = 32,
    FM_PY_SET_USED = 24,
    FM_PY_DICT_KEYS = 32, /* the pointer to its table */
    FM_PY_CELL_CONTENT = 16,
    FM_PY_MODULE_DICT = 16,
    FM_PY_FUNCTION_GLOBALS = 16,
    FM_PY_STREAM_BUFFER = 16,
    FM_PY_TEXT_STREAM_LENGTH = 32,
    FM_PY_TEXT_STREAM_CAPACITY = 40,
    FM_PY_TEXT_STREAM_STATE = 48,
    FM_PY_TRACEBACK_NEXT = 16,
    FM_PY_TRACEBACK_FRAME = 24,
    FM_PY_FRAME_DATA = 24,      /* from 3.11 */
    FM_PY_GENERATOR_FRAME = 72, /* it lies inside from 3.11, where it is one word later */
    FM_PY_GENERATION_SIZE = 24,
    FM_NUMPY_DATA = 16,
    FM_NUMPY_BASE = 48,
};

/* A type's flags. */
#define FM_PY_MANAGED_DICT (1U << 4) /* from 3.11 */
#define FM_PY_IMMUTABLE_TYPE (1U << 8)
#define FM_PY_HEAP_TYPE (1U << 9)
#define FM_PY_HAS_GC (1U << 14)
#define FM_PY_INT (1U << 24)
#define FM_PY_LIST (1U << 25)
#define FM_PY_TUPLE (1U << 26)
#define FM_PY_BYTES (1U << 27)
#define FM_PY_STR (1U << 28)
#define FM_PY_DICT (1U << 29)
#define FM_PY_TYPE (1U << 31)

/* The bits of a string's state. */
enum {
    FM_PY_STRING_WIDTH_SHIFT = 2,
    FM_PY_STRING_COMPACT = 1 << 5,
    FM_PY_STRING_ASCII = 1 << 6,
};

/* A frame whose owner is this or higher is a shim that marks a call from C. */
#define FM_PY_FIRST_SHIM_OWNER 3

typedef struct fm_cpython_layout {
    uint8_t minor;
    uint8_t thread_frame;
    int8_t cframe_frame; /* -1 if the thread points at its frame directly */
    uint8_t frame_caller, frame_code, frame_position;
    uint8_t frame_owner; /* 0 in 3.10, whose position is an index and not a pointer */
    uint8_t code_file, code_name, code_first_line, code_lines;
    uint8_t code_first_traceable, code_instructions; /* 0 in 3.10 */
    uint8_t ascii_data, compact_data;
    uint16_t frame_globals, frame_locals;
    uint8_t tuple_items;
    uint8_t code_variables[3]; /* the tuples that name a frame's locals, in order */
} fm_cpython_layout;

static const fm_cpython_layout fm_cpython_layouts[] = {
    {10, 24, -1, 24, 32, 96, 0, 104, 112, 40, 120, 0, 0, 48, 72, 48, 352, 24, {72, 88, 80}},
    {11, 56, 8, 48, 32, 56, 69, 112, 120, 72, 136, 168, 184, 48, 72, 8, 72, 24, {96}},
    {12, 56, 0, 8, 0, 56, 70, 112, 120, 68, 136, 176, 192, 40, 56, 24, 72, 24, {96}},
    {13, 72, -1, 8, 0, 56, 70, 112, 120, 68, 136, 184, 200, 40, 56, 24, 72, 24, {96}},
    {14, 72, -1, 8, 0, 56, 74, 112, 120, 68, 136, 192, 208, 40, 56, 24, 80, 32, {96}},
};
