#include "analyze/diff.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "model/readings.h"

/* What two lines must share to be the same line. Each pass pairs what the stricter ones left. */
enum {
    PATH = 1,
    FILE_NAME = 2,
    FUNCTION = 4,
    TEXT = 8,
    SHAPE = 16,
    TARGET = 32,
    VALUE = 64,
    NUMBER = 128,
    NO_TEXT = 256
};

static const unsigned passes[] = {
    PATH | FUNCTION | TEXT,        /* moved */
    FILE_NAME | FUNCTION | TEXT,   /* in another checkout */
    FUNCTION | TEXT,               /* in a renamed file */
    FILE_NAME | TEXT,              /* in a renamed function */
    FILE_NAME | FUNCTION | SHAPE,  /* with other numbers */
    FILE_NAME | FUNCTION | TARGET, /* edited, but assigning or calling the same thing */
    FILE_NAME | FUNCTION | VALUE,  /* assigned to another name */
    FUNCTION | SHAPE,
    FUNCTION | TARGET,
    FILE_NAME | FUNCTION | NUMBER | NO_TEXT, /* library code, groups, and files without source */
};

static uint64_t mix(uint64_t key, const char *text, size_t length)
{
    return fm_map_hash(text, length, key);
}

/* The code without its comment. */
static size_t code_length(const char *source)
{
    size_t length = 0;
    for (char quote = 0, c; (c = source[length]) && (quote || c != '#'); length++) {
        if (quote && c == '\\' && source[length + 1])
            length++;
        else if (quote ? c == quote : c == '"' || c == '\'')
            quote = quote ? '\0' : c;
    }
    return length;
}

/* Spaces and the kind of quotes are a formatter's business. Digits in a name are no number. */
static uint64_t mix_code(uint64_t key, const char *code, size_t length, bool numbers)
{
    bool name = false;
    for (size_t i = 0; i < length; i++) {
        unsigned char c = code[i] == '\'' ? '"' : (unsigned char)code[i];
        name = isalpha(c) || c == '_' || (name && isdigit(c));
        if (!isspace(c) && (numbers || name || !isdigit(c)))
            key = fm_map_hash(&c, 1, key);
    }
    return key;
}

static size_t target_length(const char *source)
{
    bool hands_back = fm_text_starts(source, "return ") || fm_text_starts(source, "yield ");
    return strcspn(source, hands_back ? " " : "=(#");
}

/* False if the line lacks something that the pass compares. */
static bool key_of(uint64_t *out, const fm_line *line, unsigned pass)
{
    const fm_frame *frame = &line->frame;
    const char *file = pass & PATH ? frame->file : fm_text_basename(frame->file);
    uint64_t key = line->inferred;
    if (pass & (PATH | FILE_NAME))
        key = mix(key, file, strlen(file));
    if ((pass & FUNCTION) && frame->function)
        key = mix(key, frame->function, strlen(frame->function));
    if (pass & (TEXT | SHAPE | TARGET | VALUE)) {
        const char *code = frame->source;
        if (!code || ((pass & VALUE) && code[target_length(code)] != '='))
            return false;
        code += pass & VALUE ? target_length(code) : 0;
        key = mix_code(key, code, pass & TARGET ? target_length(code) : code_length(code),
                       !(pass & SHAPE));
    }
    *out = pass & NUMBER ? key + (uint64_t)frame->line : key;
    return true;
}

/* Identical lines pair in the order in which they stand in their files. */
static int by_position(const void *left, const void *right)
{
    const fm_line *a = left, *b = right;
    int order = strcmp(a->frame.file, b->frame.file);
    return order ? order : (a->frame.line > b->frame.line) - (a->frame.line < b->frame.line);
}

/* Moves the pairs that a pass finds into `change`; a line that is taken gets 0 bytes. */
static int pair_up(fm_space_change *change, fm_lines lines[FM_SIDES], unsigned pass)
{
    fm_map first = {0};
    FM_VEC(uint32_t) next = {0}; /* chains the later lines of one key */
    fm_line *after = lines[FM_AFTER].items;
    uint64_t key;
    int rc = FM_EXTEND(&next, lines[FM_AFTER].count + 1);
    for (uint32_t i = (uint32_t)lines[FM_AFTER].count; i-- > 0 && rc == 0;) {
        if (!after[i].bytes || !key_of(&key, &after[i], pass))
            continue;
        next.items[i] = fm_map_get(&first, key);
        rc = fm_map_put(&first, key, i);
    }
    FM_EACH (before, &lines[FM_BEFORE]) {
        uint32_t i = rc == 0 && before->bytes && key_of(&key, before, pass)
                         ? fm_map_get(&first, key)
                         : FM_NONE;
        if (i == FM_NONE || ((pass & NO_TEXT) && before->frame.source && after[i].frame.source))
            continue;
        fm_map_remove(&first, key);
        rc = next.items[i] == FM_NONE ? 0 : fm_map_put(&first, key, next.items[i]);
        rc = rc < 0 ? rc : FM_PUSH(&change->lines, (fm_line_change){{*before, after[i]}});
        before->bytes = after[i].bytes = 0;
    }
    fm_map_free(&first);
    FM_RELEASE(&next);
    return rc;
}

static int by_change(const void *left, const void *right)
{
    const fm_line_change *a = left, *b = right;
    int64_t first = llabs(fm_line_growth(a)), second = llabs(fm_line_growth(b));
    if (first == second) {
        first = a->sides[FM_AFTER].bytes;
        second = b->sides[FM_AFTER].bytes;
    }
    return (first < second) - (first > second);
}

static int compare_lines(fm_space_change *change, fm_lines lines[FM_SIDES])
{
    for (int side = 0; side < FM_SIDES; side++) {
        if (!change->sessions[side])
            return 0;
        FM_TRY(fm_lines_at(&lines[side], change->sessions[side], change->spaces[side], FM_AT_PEAK));
        if (!lines[side].count)
            return 0;
        FM_SORT(&lines[side], by_position);
    }
    for (size_t pass = 0; pass < FM_COUNT(passes); pass++)
        FM_TRY(pair_up(change, lines, passes[pass]));
    for (int side = 0; side < FM_SIDES; side++) {
        FM_EACH (line, &lines[side]) {
            fm_line_change alone = {0};
            alone.sides[side] = *line;
            if (line->bytes)
                FM_TRY(FM_PUSH(&change->lines, alone));
        }
    }
    FM_SORT(&change->lines, by_change);
    return 0;
}

int64_t fm_change_peak(const fm_space_change *change, int side, fm_level level)
{
    const fm_session *session = change->sessions[side];
    return session ? fm_level_peak(&session->spaces.items[change->spaces[side]], level)
                   : FM_UNKNOWN;
}

bool fm_change_is_bound(const fm_space_change *change, int side, fm_level level)
{
    const fm_session *session = change->sessions[side];
    return session && level == FM_USED &&
           fm_peak_is_bound(session, &session->spaces.items[change->spaces[side]]);
}

static int enter_space(fm_diff *diff, int side, const fm_session *session, uint32_t index)
{
    const fm_space *space = &session->spaces.items[index];
    size_t at = 0;
    while (at < diff->spaces.count && strcmp(diff->spaces.items[at].name, space->name) != 0)
        at++;
    if (at == diff->spaces.count)
        FM_TRY(FM_PUSH(&diff->spaces, (fm_space_change){.name = space->name}));
    fm_space_change *change = &diff->spaces.items[at];
    fm_level level = fm_space_main_level(space);
    if (!change->sessions[side] ||
        fm_level_peak(space, level) > fm_change_peak(change, side, level)) {
        change->sessions[side] = session;
        change->spaces[side] = index;
    }
    return 0;
}

/* The same job may well land on another card. */
static void join_lone_gpus(fm_diff *diff)
{
    fm_space_change *lone[FM_SIDES] = {0};
    int count = 0;
    FM_EACH (change, &diff->spaces) {
        int side = change->sessions[FM_AFTER] ? FM_AFTER : FM_BEFORE;
        if (!change->sessions[!side] &&
            change->sessions[side]->spaces.items[change->spaces[side]].kind == FM_SPACE_GPU) {
            lone[side] = change;
            count++;
        }
    }
    if (count != 2 || !lone[FM_BEFORE] || !lone[FM_AFTER])
        return;
    lone[FM_AFTER]->sessions[FM_BEFORE] = lone[FM_BEFORE]->sessions[FM_BEFORE];
    lone[FM_AFTER]->spaces[FM_BEFORE] = lone[FM_BEFORE]->spaces[FM_BEFORE];
    *lone[FM_BEFORE] = diff->spaces.items[--diff->spaces.count];
}

static int by_name(const void *left, const void *right)
{
    return strverscmp(((const fm_space_change *)left)->name,
                      ((const fm_space_change *)right)->name);
}

int fm_diff_make(fm_diff *out, const fm_job *before, const fm_job *after)
{
    *out = (fm_diff){.jobs = {before, after}};
    for (int side = 0; side < FM_SIDES; side++)
        FM_EACH (session, &out->jobs[side]->sessions)
            for (uint32_t i = 0; i < (*session)->spaces.count; i++)
                if ((*session)->spaces.items[i].kind != FM_SPACE_SHM)
                    FM_TRY(enter_space(out, side, *session, i));
    join_lone_gpus(out);
    FM_SORT(&out->spaces, by_name);
    FM_EACH (change, &out->spaces) {
        fm_lines lines[FM_SIDES] = {0};
        int rc = compare_lines(change, lines);
        FM_RELEASE(&lines[FM_BEFORE]);
        FM_RELEASE(&lines[FM_AFTER]);
        FM_TRY(rc);
    }
    return 0;
}

void fm_diff_free(fm_diff *diff)
{
    FM_EACH (change, &diff->spaces)
        FM_RELEASE(&change->lines);
    FM_RELEASE(&diff->spaces);
}
