#include "base/text.h"

#include <string.h>

#include "base/units.h"

uint32_t fm_text_next(const char **text)
{
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)(*text)++;
    uint32_t code = bytes[0];
    if (code < 0x80)
        return code;
    if (code < 0xc2 || code > 0xf4)
        return FM_REPLACEMENT;
    int more = 1 + (code >= 0xe0) + (code >= 0xf0);
    code &= 0x3fU >> more;
    for (int i = 1; i <= more; i++) {
        if ((bytes[i] & 0xc0U) != 0x80)
            return FM_REPLACEMENT;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    if (code < least[more] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        return FM_REPLACEMENT;
    *text += more;
    return code;
}

static bool acts_on_terminal(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069) || code == FM_REPLACEMENT;
}

void fm_text_printable(char *out, size_t size, const char *text)
{
    size_t used = 0;
    while (*text) {
        const char *piece = text;
        uint32_t code = fm_text_next(&text);
        size_t length = (size_t)(text - piece);
        if (acts_on_terminal(code)) {
            piece = code == '\t' || code == '\n' || code == '\r' ? " " : "?";
            length = 1;
        }
        if (used + length >= size)
            break;
        memcpy(out + used, piece, length);
        used += length;
    }
    out[used] = '\0';
}

size_t fm_text_length(const char *text)
{
    size_t length = 0;
    for (; *text; length++)
        fm_text_next(&text);
    return length;
}

bool fm_text_ends(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

const char *fm_text_basename(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

int64_t fm_text_number(const char *text)
{
    if (!text || !*text)
        return FM_UNKNOWN;
    int64_t value = 0;
    for (; *text; text++) {
        if (*text < '0' || *text > '9' || value > (INT64_MAX - (*text - '0')) / 10)
            return FM_UNKNOWN;
        value = value * 10 + (*text - '0');
    }
    return value;
}
