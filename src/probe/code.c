#include "probe/code.h"

#include "base/text.h"
#include "probe/cpython.h"
#include "probe/peek.h"

static const char *command;

/* The source after Python's -c option, or NULL. */
static const char *command_source(char **arguments)
{
    for (arguments++; *arguments && (*arguments)[0] == '-' && (*arguments)[1]; arguments++) {
        const char *option = *arguments + 1;
        bool is_long = option[0] == '-';
        option += is_long ? strlen(option) : strcspn(option, "cmWX");
        if (*option == 'c')
            return option[1] ? option + 1 : arguments[1];
        if (*option == 'm' || strcmp(*arguments, "--") == 0)
            break;
        bool value_follows =
            is_long ? strcmp(*arguments, "--check-hash-based-pycs") == 0 : *option && !option[1];
        if (value_follows && !*++arguments)
            break;
    }
    return NULL;
}

void fm_code_find_command(char **arguments)
{
    const char *source = *arguments ? command_source(arguments) : NULL;
    if (!source || strstr(source, "from multiprocessing.spawn import spawn_main") ||
        strstr(source, "from multiprocessing.forkserver import main") ||
        strstr(source, "from multiprocessing.resource_tracker import main"))
        return;
    size_t size = strlen(source) + 1;
    char *copy = fm_pages_new(size); /* setproctitle overwrites the original */
    if (copy)
        command = memcpy(copy, source, size);
}

/* The fields of a code object that we read. */
typedef struct fields {
    uintptr_t file, name, lines;
    int64_t units; /* its length, from 3.11 on */
    int32_t first_line, first_traceable;
} fields;

static bool read_fields(fields *out, uintptr_t address, bool foreign)
{
    const fm_cpython_layout *layout = &fm_python.layout;
    char code[256];
    size_t size = FM_MAX(layout->code_lines, layout->code_first_traceable) + sizeof(uintptr_t);
    if (!address || address % sizeof(void *) ||
        fm_read_word(address + FM_PY_OBJECT_TYPE, foreign) != fm_python.code_type ||
        !fm_read(code, address, size, foreign))
        return false;
    *out = (fields){
        .file = fm_word_at(code, layout->code_file),
        .name = fm_word_at(code, layout->code_name),
        .lines = fm_word_at(code, layout->code_lines),
        .units = (int64_t)fm_word_at(code, FM_PY_OBJECT_SIZE),
        .first_line = fm_int_at(code, layout->code_first_line),
        .first_traceable = fm_int_at(code, layout->code_first_traceable),
    };
    return true;
}

/* Reads a run of bytes a piece at a time. */
typedef struct cursor {
    uintptr_t address;
    size_t left, used, filled;
    bool foreign;
    uint8_t piece[256];
} cursor;

static void cursor_open(cursor *out, uintptr_t address, size_t size, bool foreign)
{
    out->address = address;
    out->left = FM_MIN(size, (size_t)64 * FM_MIB);
    out->used = out->filled = 0;
    out->foreign = foreign;
}

/* The next byte, or -1. */
static int cursor_next(cursor *bytes)
{
    if (bytes->used == bytes->filled) {
        size_t size = FM_MIN(bytes->left, sizeof bytes->piece);
        if (!size || !fm_read(bytes->piece, bytes->address, size, bytes->foreign))
            return -1;
        bytes->address += size;
        bytes->left -= size;
        bytes->used = 0;
        bytes->filled = size;
    }
    return bytes->piece[bytes->used++];
}

/* Writes at most four bytes. Python spells a path's undecodable bytes as U+DC80 and up. */
static size_t encode_utf8(char *out, uint32_t point)
{
    if (point < 0x80 || (point >= 0xdc80 && point <= 0xdcff)) {
        out[0] = (char)(point ? point : '?');
        return 1;
    }
    size_t size = point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
    for (size_t i = size - 1; i > 0; i--, point >>= 6)
        out[i] = (char)(0x80 | (point & 0x3f));
    out[0] = (char)(0xff00 >> size | point);
    return size;
}

static void read_string(char *out, size_t room, uintptr_t address, bool foreign)
{
    uint8_t head[FM_PY_STRING_STATE + 1];
    memcpy(out, "?", 2);
    if (!address || !fm_read(head, address, sizeof head, foreign))
        return;
    unsigned state = head[FM_PY_STRING_STATE], width = state >> FM_PY_STRING_WIDTH_SHIFT & 7;
    size_t length = FM_MIN(fm_word_at(head, FM_PY_OBJECT_SIZE), room - 1), size = 0;
    if (!(state & FM_PY_STRING_COMPACT) || (width != 1 && width != 2 && width != 4))
        return;
    if (state & FM_PY_STRING_ASCII) {
        out[fm_read(out, address + fm_python.layout.ascii_data, length, foreign) ? length : 0] = 0;
        return;
    }
    cursor bytes;
    cursor_open(&bytes, address + fm_python.layout.compact_data, length * width, foreign);
    for (; length && size + 4 < room; length--) {
        uint32_t point = 0;
        for (unsigned i = 0; i < width; i++)
            point |= (uint32_t)(cursor_next(&bytes) & 0xff) << 8 * i;
        size += encode_utf8(out + size, point);
    }
    out[size] = '\0';
}

static const char *next_line(const char *text)
{
    const char *end = strchr(text, '\n');
    return end ? end + 1 : NULL;
}

/* Whether the `-c` source defines `function` at `line`, where its decorators begin. */
static bool command_defines(const char *function, int line)
{
    const char *text = command;
    for (; text && line > 1; line--)
        text = next_line(text);
    while (text && text[strspn(text, " \t")] == '@')
        text = next_line(text);
    const char *sign = function[0] != '<'                  ? function
                       : strcmp(function, "<lambda>") == 0 ? "lambda"
                                                           : "";
    return text && memmem(text, strcspn(text, "\n"), sign, strlen(sign));
}

/* Code whose file name is in angle brackets has no source that the user wrote, except these. */
static bool is_typed_in(const char *file)
{
    static const char *const consoles[] = {"<stdin", "<python-input", "<ipython-input", "<console",
                                           "<input", "<cell",         "<command-"};
    for (size_t i = 0; i < FM_COUNT(consoles); i++)
        if (fm_text_starts(file, consoles[i]))
            return true;
    return false;
}

static fm_code_kind classify(const char *file, const char *function, int first_line)
{
    if (file[0] != '<') {
        const char *autograd = strstr(file, "/torch/autograd/");
        const char *module = autograd ? autograd + strlen("/torch/autograd/") : "";
        if (strcmp(module, "function.py") == 0)
            return FM_CODE_FUNCTION;
        bool enters =
            strcmp(module, "graph.py") == 0
                ? strcmp(function, "_engine_run_backward") == 0
                : strcmp(module, "__init__.py") == 0 &&
                      (strcmp(function, "backward") == 0 || strcmp(function, "grad") == 0);
        return enters ? FM_CODE_BACKWARD : FM_CODE_PLAIN;
    }
    if (fm_text_starts(file, "<frozen "))
        return fm_text_starts(file, "<frozen importlib._bootstrap") ? FM_CODE_IMPORT
                                                                    : FM_CODE_PLAIN;
    if (command && strcmp(file, "<string>") == 0) {
        if (strcmp(function, "<module>") == 0)
            return FM_CODE_COMMAND;
        return command_defines(function, first_line) ? FM_CODE_PLAIN : FM_CODE_HIDDEN;
    }
    return is_typed_in(file) ? FM_CODE_PLAIN : FM_CODE_HIDDEN;
}

/* Leaves the names in `codes`. */
static fm_code_kind describe(fm_codes *codes, const fields *code, bool foreign)
{
    read_string(codes->file, sizeof codes->file, code->file, foreign);
    read_string(codes->function, sizeof codes->function, code->name, foreign);
    return classify(codes->file, codes->function, code->first_line);
}

fm_code_kind fm_code_peek_kind(fm_codes *codes, uintptr_t address)
{
    fields code;
    return read_fields(&code, address, true) ? describe(codes, &code, true) : FM_CODE_HIDDEN;
}

/* A name's offset takes 23 bits, and FM_NO_ROOM survives as a small negative number. */
typedef union packed_code {
    struct {
        int64_t file : 28, function : 28, kind : 8;
    };
    uint64_t bits;
} packed_code;

fm_code fm_code_get(fm_codes *codes, fm_writer *writer, uintptr_t address, bool foreign)
{
    uint64_t *slot = fm_table_find(&codes->by_address, address);
    if (slot) {
        packed_code known = {.bits = *slot};
        return (fm_code){(uint32_t)known.file, (uint32_t)known.function, (fm_code_kind)known.kind};
    }
    fields code;
    fm_code out = {.kind = FM_CODE_HIDDEN};
    if (!read_fields(&code, address, foreign))
        return out;
    out.kind = describe(codes, &code, foreign);
    if (out.kind != FM_CODE_HIDDEN) {
        out.file = fm_writer_name(writer, codes->file, strlen(codes->file));
        out.function = fm_writer_name(writer, codes->function, strlen(codes->function));
    }
    if ((slot = fm_table_claim(&codes->by_address, address)))
        *slot = (packed_code){{(int32_t)out.file, (int32_t)out.function, out.kind}}.bits;
    else
        codes->deaths++; /* we shall not hear of its death, so nothing about it may be kept */
    return out;
}

void fm_code_forget(fm_codes *codes, uintptr_t address)
{
    uint64_t unused;
    codes->deaths += fm_table_take(&unused, &codes->by_address, address);
}

void fm_code_forget_all(fm_codes *codes)
{
    fm_table_free(&codes->by_address);
    codes->deaths++;
}

/* 3.10: pairs of a length in bytes and a change of line, which is -128 where there is no line. */
static int line_from_pairs(cursor *table, int64_t unit, int64_t line)
{
    for (int64_t end = 0; end <= 2 * unit;) {
        int length = cursor_next(table), change = cursor_next(table);
        if (change < 0)
            break;
        end += length;
        if (change != 0x80)
            line += change < 0x80 ? change : change - 0x100;
    }
    return (int)line;
}

/* Six bits a byte, lowest first; the lowest bit of all is the sign. */
static int64_t read_signed(cursor *table)
{
    int64_t value = 0;
    for (int shift = 0, byte = 0x40; byte >= 0 && byte & 0x40 && shift < 36; shift += 6) {
        byte = cursor_next(table);
        value |= (int64_t)(byte & 0x3f) << shift;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* 3.11 on: only the first byte of an entry has its top bit set. It holds the entry's form and its
 * length in instructions. Forms 10 to 12 move the line by 0 to 2; 13 and 14 spell out the move. */
static int line_from_locations(cursor *table, int64_t unit, int64_t line)
{
    int byte;
    for (int64_t end = 0; end <= unit && (byte = cursor_next(table)) >= 0;) {
        if (!(byte & 0x80))
            continue;
        int form = byte >> 3 & 15;
        end += (byte & 7) + 1;
        if (form == 13 || form == 14)
            line += read_signed(table);
        else if (form >= 10 && form <= 12)
            line += form - 10;
    }
    return (int)line;
}

int fm_code_line(uintptr_t address, uintptr_t position, bool foreign)
{
    fields code;
    if (!read_fields(&code, address, foreign) || !code.lines)
        return FM_UNKNOWN;
    cursor table;
    cursor_open(&table, code.lines + FM_PY_BYTES_DATA,
                fm_read_word(code.lines + FM_PY_OBJECT_SIZE, foreign), foreign);
    if (!fm_python.layout.code_instructions)
        return (int32_t)position < 0 ? FM_UNKNOWN
                                     : line_from_pairs(&table, (int32_t)position, code.first_line);
    int64_t unit = (int64_t)(position - address - fm_python.layout.code_instructions) / 2;
    if (unit < code.first_traceable || unit >= code.units)
        return FM_UNKNOWN;
    return line_from_locations(&table, unit, code.first_line);
}
