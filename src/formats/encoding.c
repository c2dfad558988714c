#include "formats/encoding.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"

static uint32_t unit_at(const unsigned char *bytes, fm_encoding encoding)
{
    uint32_t unit = 0;
    for (size_t i = 0; i < encoding.width; i++)
        unit = unit << 8 | bytes[encoding.big_endian ? i : encoding.width - 1 - i];
    return unit;
}

/* With no mark, UTF-16 shows as a run of ASCII with every other byte zero. */
static bool starts_as_ascii(const unsigned char *bytes, size_t size, fm_encoding encoding)
{
    const size_t enough = 16;
    for (size_t at = 0; at < enough; at += encoding.width) {
        uint32_t unit = size < enough ? 0 : unit_at(bytes + at, encoding);
        if (unit < '\t' || unit > '~')
            return false;
    }
    return true;
}

fm_encoding fm_encoding_detect(const void *head, size_t size)
{
    static const struct {
        const char *mark;
        fm_encoding encoding;
    } marks[] = {
        {"\xef\xbb\xbf", {1, false, 3}},
        {"\xff\xfe\0\0", {4, false, 4}},
        {"\0\0\xfe\xff", {4, true, 4}},
        {"\xff\xfe", {2, false, 2}},
        {"\xfe\xff", {2, true, 2}},
        {"", {2, false, 0}},
        {"", {2, true, 0}},
    };
    for (size_t i = 0; i < FM_COUNT(marks); i++) {
        fm_encoding encoding = marks[i].encoding;
        if (encoding.mark_size
                ? size >= encoding.mark_size && !memcmp(head, marks[i].mark, encoding.mark_size)
                : starts_as_ascii(head, size, encoding))
            return encoding;
    }
    return (fm_encoding){.width = 1};
}

void fm_encoding_put(fm_buf *out, uint32_t character)
{
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    if (character > 0x10ffff || (character >= 0xd800 && character < 0xe000))
        character = FM_REPLACEMENT;
    size_t more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    unsigned char bytes[4];
    for (size_t i = more; i > 0; i--, character >>= 6)
        bytes[i] = 0x80 | (character & 0x3f);
    bytes[0] = (unsigned char)(leads[more] | character);
    fm_buf_add(out, bytes, more + 1);
}

size_t fm_encoding_decode(fm_buf *out, fm_encoding encoding, const void *data, size_t size)
{
    const unsigned char *bytes = data;
    size_t at = 0;
    for (; at + encoding.width <= size; at += encoding.width) {
        uint32_t character = unit_at(bytes + at, encoding);
        if (encoding.width == 2 && character >> 10 == 0xd800 >> 10) {
            if (at + 4 > size)
                break;
            uint32_t low = unit_at(bytes + at + 2, encoding);
            if (low >> 10 == 0xdc00 >> 10) {
                character = 0x10000 + ((character & 0x3ff) << 10 | (low & 0x3ff));
                at += 2;
            }
        }
        /* PowerShell and cat leave a mark wherever one file was appended to another. */
        if (character != 0xfeff)
            fm_encoding_put(out, character);
    }
    return at;
}
