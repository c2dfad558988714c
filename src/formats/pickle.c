#include "formats/pickle.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>

#include "base/number.h"
#include "formats/encoding.h"

enum {
    /* Python writes a container's items a thousand at a time; only a tuple's come all at once. */
    STACK_LIMIT = 1 << 22,
    LONGEST_FIXED = 9, /* an opcode with a fixed argument */
};

/* A list or dictionary on the stack. It is folded when it is put into another, or used again. */
typedef struct container {
    size_t cell, first_item, memo;
    bool dictionary, folded;
} container;

typedef struct machine {
    fm_input *input;
    const fm_pickle_folder *folder;
    void *context;

    fm_buf held, scratch;
    const unsigned char *at, *end; /* within `held` */
    int64_t dropped;               /* bytes of the input before `held` */

    FM_VEC(fm_pickled) stack, memo;
    FM_VEC(fm_pickled) items; /* of the containers, one after another */
    FM_VEC(container) containers;
    size_t marks[FM_PICKLE_DEPTH_LIMIT + 1], depth; /* marks[0] is the bottom of the stack */
} machine;

bool fm_pickle_recognise(fm_slice head)
{
    static const char *const starts[] = {"\x80\x02", "\x80\x03", "\x80\x04", "\x80\x05",
                                         "}q",       "]q",       "}(X",      "](}",
                                         "(dp0\n",   "(lp0\n",   "(dV",      "(l(d"};
    for (size_t i = 0; i < FM_COUNT(starts); i++)
        if (head.size >= strlen(starts[i]) && memcmp(head.data, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

static int64_t position(const machine *m)
{
    return m->dropped + (m->at - (const unsigned char *)m->held.data);
}

static int fail(const machine *m, const char *cause)
{
    return fm_fail(FM_EINPUT, "%s, byte %" PRId64 ": the pickle %s", fm_input_name(m->input),
                   position(m), cause);
}

#define DAMAGED(m) fail(m, "is damaged")

/* Makes `size` bytes available at `at`. */
static int need(machine *m, size_t size)
{
    while ((size_t)(m->end - m->at) < size) {
        fm_slice chunk;
        int rc = fm_input_chunk(&chunk, m->input);
        if (rc <= 0)
            return rc < 0 ? rc : fail(m, "is cut short");
        m->dropped = position(m);
        m->held.size = (size_t)(m->end - m->at);
        memmove(m->held.data, m->at, m->held.size);
        fm_buf_add(&m->held, chunk.data, chunk.size);
        FM_TRY(fm_buf_status(&m->held));
        m->at = (const unsigned char *)m->held.data;
        m->end = m->at + m->held.size;
    }
    return 0;
}

/* Takes a little-endian number of up to eight bytes. */
static inline int take_number(uint64_t *out, machine *m, size_t size)
{
    if ((size_t)(m->end - m->at) < size)
        FM_TRY(need(m, size));
    *out = 0;
    memcpy(out, m->at, size);
    *out = le64toh(*out);
    m->at += size;
    return 0;
}

/* Takes a length of `width` bytes, and that many bytes. */
static int take_sized(fm_slice *out, machine *m, size_t width)
{
    uint64_t size;
    FM_TRY(take_number(&size, m, width));
    if (size > FM_PICKLE_TEXT_LIMIT)
        return fail(m, "has a string longer than the limit of 16 MiB");
    FM_TRY(need(m, size));
    *out = (fm_slice){(const char *)m->at, size};
    m->at += size;
    return 0;
}

/* Protocol 0 ends arguments with a newline, which is taken too. */
static int take_line(fm_slice *out, machine *m)
{
    const unsigned char *end;
    while (!(end = memchr(m->at, '\n', (size_t)(m->end - m->at)))) {
        if ((size_t)(m->end - m->at) > FM_PICKLE_TEXT_LIMIT)
            return fail(m, "has a string longer than the limit of 16 MiB");
        FM_TRY(need(m, (size_t)(m->end - m->at) + 1));
    }
    *out = (fm_slice){(const char *)m->at, (size_t)(end - m->at)};
    m->at = end + 1;
    return 0;
}

static inline int push(machine *m, fm_pickled value)
{
    if (m->stack.count >= STACK_LIMIT)
        return fail(m, "has more values in one place than the limit of 4 million");
    return FM_PUSH(&m->stack, value);
}

static fm_pickled whole(uint64_t value)
{
    return value < (uint64_t)FM_BYTES_MAX ? fm_pickled_make(FM_PICKLED_NUMBER, value)
                                          : FM_PICKLED_OTHER;
}

static fm_pickled real(long double value)
{
    int64_t rounded = fm_number_bytes(value, 1);
    return (long double)rounded == value ? whole((uint64_t)rounded) : FM_PICKLED_OTHER;
}

static int take_decimal(fm_pickled *out, machine *m)
{
    fm_slice line;
    fm_number number;
    FM_TRY(take_line(&line, m));
    *out = fm_number_read(&number, line.data) ? real(number.value) : FM_PICKLED_OTHER;
    return 0;
}

static int push_long(machine *m, size_t width)
{
    fm_slice bytes;
    uint64_t value = 0;
    FM_TRY(take_sized(&bytes, m, width));
    if (bytes.size > sizeof value || (bytes.size && (bytes.data[bytes.size - 1] & 0x80)))
        return push(m, FM_PICKLED_OTHER);
    memcpy(&value, bytes.data, bytes.size);
    return push(m, whole(le64toh(value)));
}

static int push_text(machine *m, fm_slice text)
{
    fm_pickled value;
    FM_TRY(m->folder->text(&value, m->context, text.data, text.size));
    return push(m, value);
}

/* Protocol 0's strings are Latin-1, with \uXXXX and \UXXXXXXXX for the rest. */
static int push_escaped(machine *m)
{
    fm_slice line;
    FM_TRY(take_line(&line, m));
    fm_buf_clear(&m->scratch);
    for (size_t i = 0; i < line.size; i++) {
        uint32_t character = (unsigned char)line.data[i];
        size_t digits = line.data[i + 1] == 'u' ? 4 : line.data[i + 1] == 'U' ? 8 : 0;
        if (character == '\\' && digits && i + 2 + digits <= line.size) {
            char hex[9] = "";
            memcpy(hex, line.data + i + 2, digits);
            character = (uint32_t)strtoul(hex, NULL, 16);
            i += 1 + digits;
        }
        fm_encoding_put(&m->scratch, character);
    }
    FM_TRY(fm_buf_status(&m->scratch));
    return push_text(m, (fm_slice){fm_buf_string(&m->scratch), m->scratch.size});
}

static int fold(machine *m, size_t index)
{
    container *it = &m->containers.items[index];
    size_t end = index + 1 < m->containers.count ? it[1].first_item : m->items.count;
    fm_pickled *value = &m->stack.items[it->cell];
    if (it->folded)
        return 0;
    it->folded = true;
    FM_TRY((it->dictionary ? m->folder->dictionary : m->folder->list)(
        value, m->context, m->items.items + it->first_item, end - it->first_item));
    if (it->memo < m->memo.count &&
        m->memo.items[it->memo] == fm_pickled_make(FM_PICKLED_OPEN, index))
        m->memo.items[it->memo] = *value;
    return 0;
}

/* Folds the containers from this cell up, and forgets their items. */
static int settle(machine *m, size_t from)
{
    while (m->containers.count && m->containers.items[m->containers.count - 1].cell >= from) {
        FM_TRY(fold(m, m->containers.count - 1));
        m->items.count = m->containers.items[--m->containers.count].first_item;
    }
    return 0;
}

/* Each gives the cell where an opcode's operands begin. */
static int last_few(size_t *out, machine *m, size_t count)
{
    if (m->stack.count - m->marks[m->depth] < count)
        return DAMAGED(m);
    *out = m->stack.count - count;
    return settle(m, *out);
}

static int since_mark(size_t *out, machine *m)
{
    if (!m->depth)
        return DAMAGED(m);
    *out = m->marks[m->depth--];
    return settle(m, *out);
}

/* Moves the cells from `from` up into the newest container. */
static int move_items(machine *m, size_t from)
{
    size_t count = m->stack.count - from;
    if (m->items.count + count > FM_PICKLE_OBJECT_LIMIT)
        return fail(m, "has more objects than the limit of 268 million");
    if (m->containers.items[m->containers.count - 1].dictionary && count % 2)
        return DAMAGED(m);
    FM_TRY(FM_RESERVE(&m->items, m->items.count + count));
    memcpy(m->items.items + m->items.count, m->stack.items + from, count * sizeof(fm_pickled));
    m->items.count += count;
    m->stack.count = from;
    return 0;
}

static int extend(machine *m, size_t from, bool dictionary)
{
    const container *it =
        m->containers.count ? m->containers.items + m->containers.count - 1 : NULL;
    if (!it || it->cell + 1 != from || it->dictionary != dictionary)
        return DAMAGED(m);
    return it->folded ? fail(m, "contains itself") : move_items(m, from);
}

static int begin_container(machine *m, size_t from, bool dictionary)
{
    FM_TRY(FM_PUSH(&m->containers, (container){from, m->items.count, SIZE_MAX, dictionary, false}));
    FM_TRY(move_items(m, from));
    return push(m, fm_pickled_make(FM_PICKLED_OPEN, m->containers.count - 1));
}

static int make_tuple(machine *m, size_t from)
{
    fm_pickled value;
    FM_TRY(m->folder->list(&value, m->context, m->stack.items + from, m->stack.count - from));
    m->stack.count = from;
    return push(m, value);
}

static int remember(machine *m, uint64_t index)
{
    /* Python numbers its memo in order, from 0 or 1. */
    if (m->stack.count == m->marks[m->depth] || index > m->memo.count + 1)
        return DAMAGED(m);
    if (index >= FM_PICKLE_OBJECT_LIMIT)
        return fail(m, "has more objects than the limit of 268 million");
    int64_t open = fm_pickled_as(m->stack.items[m->stack.count - 1], FM_PICKLED_OPEN);
    if (fm_known(open) && m->containers.items[open].memo != SIZE_MAX)
        FM_TRY(fold(m, (size_t)open));
    else if (fm_known(open))
        m->containers.items[open].memo = index;
    FM_TRY(FM_EXTEND(&m->memo, index + 1));
    m->memo.items[index] = m->stack.items[m->stack.count - 1];
    return 0;
}

/* Nearly all of a large snapshot is runs of BINGET and LONG_BINGET, so they have a loop that keeps
 * everything in registers. It stops at whatever is less simple. */
static void recall_run(machine *m)
{
    const unsigned char *at = m->at, *end = m->end;
    const fm_pickled *memo = m->memo.items;
    size_t known = m->memo.count;
    fm_pickled *top = m->stack.items + m->stack.count, *full = m->stack.items + m->stack.capacity;
    while (end - at >= LONGEST_FIXED && top < full && (*at == 'h' || *at == 'j')) {
        uint32_t index;
        memcpy(&index, at + 1, sizeof index);
        index = *at == 'h' ? at[1] : le32toh(index);
        if (index >= known || fm_known(fm_pickled_as(memo[index], FM_PICKLED_OPEN)))
            break;
        *top++ = memo[index];
        at += *at == 'h' ? 2 : 5;
    }
    m->at = at;
    m->stack.count = (size_t)(top - m->stack.items);
}

static int recall(machine *m, uint64_t index)
{
    if (index >= m->memo.count)
        return DAMAGED(m);
    int64_t open = fm_pickled_as(m->memo.items[index], FM_PICKLED_OPEN);
    if (fm_known(open))
        FM_TRY(fold(m, (size_t)open));
    FM_TRY(push(m, m->memo.items[index]));
    recall_run(m);
    return 0;
}

static int run_scalar(machine *m, unsigned char opcode)
{
    uint64_t number;
    fm_pickled value;
    fm_slice text;
    double fraction;
    switch (opcode) {
    case 'N': /* NONE */
        return push(m, FM_PICKLED_OTHER);
    case 0x88: /* NEWTRUE */
    case 0x89: /* NEWFALSE */
        return push(m, whole(opcode == 0x88));
    case 'K': /* BININT1 */
        FM_TRY(take_number(&number, m, 1));
        return push(m, whole(number));
    case 'M': /* BININT2 */
        FM_TRY(take_number(&number, m, 2));
        return push(m, whole(number));
    case 'J': /* BININT */
        FM_TRY(take_number(&number, m, 4));
        return push(m, number > INT32_MAX ? FM_PICKLED_OTHER : whole(number));
    case 0x8a: /* LONG1 */
    case 0x8b: /* LONG4 */
        return push_long(m, opcode == 0x8a ? 1 : 4);
    case 'I': /* INT */
    case 'L': /* LONG */
    case 'F': /* FLOAT */
        FM_TRY(take_decimal(&value, m));
        return push(m, value);
    case 'G': /* BINFLOAT, the one that is big-endian */
        FM_TRY(take_number(&number, m, 8));
        number = __builtin_bswap64(number);
        memcpy(&fraction, &number, sizeof fraction);
        return push(m, real(fraction));
    case 0x8c: /* SHORT_BINUNICODE */
    case 'X':  /* BINUNICODE */
    case 0x8d: /* BINUNICODE8 */
        FM_TRY(take_sized(&text, m, opcode == 0x8c ? 1 : opcode == 'X' ? 4 : 8));
        return push_text(m, text);
    case 'V': /* UNICODE */
        return push_escaped(m);
    case 'C':  /* SHORT_BINBYTES */
    case 'B':  /* BINBYTES */
    case 0x8e: /* BINBYTES8 */
    case 0x96: /* BYTEARRAY8 */
        FM_TRY(take_sized(&text, m, opcode == 'C' ? 1 : opcode == 'B' ? 4 : 8));
        return push(m, FM_PICKLED_OTHER);
    default:
        /* Every way to name a class or function, or to call one. */
        if (!opcode || !strchr("cioPQRb\x81\x82\x83\x84\x92\x93", opcode))
            return DAMAGED(m);
        (void)fail(m, "names a Python class or function, so it is no memory snapshot. Nothing "
                      "in it was run");
        return FM_EABSENT;
    }
}

static int run(machine *m, unsigned char opcode)
{
    uint64_t number;
    fm_pickled value;
    size_t from;
    switch (opcode) {
    case 0x80: /* PROTO */
    case 0x95: /* FRAME */
        return take_number(&number, m, opcode == 0x80 ? 1 : 8);
    case '(': /* MARK */
        if (m->depth == FM_PICKLE_DEPTH_LIMIT)
            return fail(m, "is nested deeper than the limit of 100");
        m->marks[++m->depth] = m->stack.count;
        return 0;
    case '}':  /* EMPTY_DICT */
    case ']':  /* EMPTY_LIST */
    case 0x8f: /* EMPTY_SET */
        return begin_container(m, m->stack.count, opcode == '}');
    case 'd': /* DICT */
    case 'l': /* LIST */
        FM_TRY(since_mark(&from, m));
        return begin_container(m, from, opcode == 'd');
    case 'u':  /* SETITEMS */
    case 'e':  /* APPENDS */
    case 0x90: /* ADDITEMS */
        FM_TRY(since_mark(&from, m));
        return extend(m, from, opcode == 'u');
    case 's': /* SETITEM */
    case 'a': /* APPEND */
        FM_TRY(last_few(&from, m, opcode == 's' ? 2 : 1));
        return extend(m, from, opcode == 's');
    case ')':  /* EMPTY_TUPLE */
    case 0x85: /* TUPLE1 */
    case 0x86: /* TUPLE2 */
    case 0x87: /* TUPLE3 */
        FM_TRY(last_few(&from, m, opcode == ')' ? 0 : opcode - 0x84U));
        return make_tuple(m, from);
    case 't':  /* TUPLE */
    case 0x91: /* FROZENSET */
        FM_TRY(since_mark(&from, m));
        return make_tuple(m, from);
    case 0x94: /* MEMOIZE */
        return remember(m, m->memo.count);
    case 'q': /* BINPUT */
    case 'r': /* LONG_BINPUT */
        FM_TRY(opcode == 'q' ? take_number(&number, m, 1) : take_number(&number, m, 4));
        return remember(m, number);
    case 'h': /* BINGET */
    case 'j': /* LONG_BINGET */
        FM_TRY(opcode == 'h' ? take_number(&number, m, 1) : take_number(&number, m, 4));
        return recall(m, number);
    case 'p': /* PUT */
    case 'g': /* GET */
        FM_TRY(take_decimal(&value, m));
        number = (uint64_t)fm_pickled_as(value, FM_PICKLED_NUMBER);
        return opcode == 'p' ? remember(m, number) : recall(m, number);
    default:
        return run_scalar(m, opcode);
    }
}

static int run_all(fm_pickled *out, machine *m)
{
    if (!fm_buf_room(&m->held, 1) || FM_RESERVE(&m->stack, 1) < 0 || FM_RESERVE(&m->items, 1) < 0)
        return fm_fail_memory();
    m->at = m->end = (const unsigned char *)m->held.data;
    uint64_t opcode;
    FM_TRY(take_number(&opcode, m, 1));
    while (opcode != '.') {
        FM_TRY(run(m, (unsigned char)opcode));
        FM_TRY(take_number(&opcode, m, 1));
    }
    if (m->depth || m->stack.count != 1)
        return DAMAGED(m);
    FM_TRY(settle(m, 0));
    *out = m->stack.items[0];
    return 0;
}

int fm_pickle_read(fm_pickled *out, fm_input *input, const fm_pickle_folder *folder, void *context)
{
    machine m = {.input = input, .folder = folder, .context = context};
    int rc = run_all(out, &m);
    fm_buf_free(&m.held);
    fm_buf_free(&m.scratch);
    FM_RELEASE(&m.stack);
    FM_RELEASE(&m.memo);
    FM_RELEASE(&m.items);
    FM_RELEASE(&m.containers);
    return rc;
}
