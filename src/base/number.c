#include "base/number.h"

#include <string.h>

#include "base/text.h"

#define DIGITS "0123456789"
#define MINUS "\xe2\x88\x92" /* as spreadsheets write it in some languages */

enum {
    MOST_CHARACTERS = 64,
    MOST_EXPONENT = 400
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* The length of a space, no-break space or narrow no-break space. */
static size_t space_size(const char *text)
{
    if (*text == ' ' || *text == '\t')
        return 1;
    if ((unsigned char)*text < 0x80)
        return 0;
    return fm_text_starts(text, "\xc2\xa0") ? 2 : fm_text_starts(text, "\xe2\x80\xaf") ? 3 : 0;
}

static const char *skip_spaces(const char *text)
{
    while (space_size(text))
        text += space_size(text);
    return text;
}

/* Where the digits end if thousands are marked as after the first few, which end at `first`. */
static const char *grouped_end(const char *start, const char *first, int *groups)
{
    size_t mark = *first && strchr(",.'", *first) ? 1 : space_size(first);
    const char *end = first;
    *groups = 0;
    if (!mark || *first == '\t' || first == start || first - start > 3 || *start == '0')
        return end;
    for (; strncmp(end, first, mark) == 0 && strspn(end + mark, DIGITS) == 3; ++*groups)
        end += mark + 3;
    return end;
}

static bool is_fraction(const char *text)
{
    return (*text == '.' || *text == ',') && is_digit(text[1]);
}

static const char *read_exponent(int *out, const char *text)
{
    if (*text != 'e' && *text != 'E')
        return text;
    const char *at = text + 1 + (text[1] == '+' || text[1] == '-');
    if (!is_digit(*at))
        return text;
    for (; is_digit(*at); at++)
        *out = FM_MIN(*out * 10 + (*at - '0'), MOST_EXPONENT);
    *out = text[1] == '-' ? -*out : *out;
    return at;
}

bool fm_number_read(fm_number *out, const char *text)
{
    text = skip_spaces(text);
    size_t minus = *text == '-' ? 1 : fm_text_starts(text, MINUS) ? strlen(MINUS) : 0;
    const char *start = text + minus + (*text == '+');
    const char *first = start + strspn(start, DIGITS);
    if (first == start && !(*first == '.' && is_fraction(first)))
        return false;
    *out = (fm_number){0};

    int groups, exponent = 0;
    const char *whole_end = grouped_end(start, first, &groups);
    if (groups == 1 && is_fraction(first) && !is_fraction(whole_end)) {
        out->doubtful = *first;
        whole_end = first;
    }
    size_t decimals = is_fraction(whole_end) ? strspn(whole_end + 1, DIGITS) : 0;
    const char *end = whole_end + (decimals ? decimals + 1 : 0);
    if (end - start > MOST_CHARACTERS)
        return false;
    for (const char *at = start; at < end; at++)
        if (is_digit(*at))
            out->value = out->value * 10 + (*at - '0');

    const char *rest = read_exponent(&exponent, end);
    out->scientific = rest != end;
    if (out->scientific)
        out->doubtful = 0;
    exponent -= (int)decimals;
    long double scale = 1;
    for (int i = exponent < 0 ? -exponent : exponent; i > 0; i--)
        scale *= 10;
    out->value = exponent < 0 ? out->value / scale : out->value * scale;
    out->value = minus ? -out->value : out->value;
    out->rest = skip_spaces(rest);
    return true;
}

int64_t fm_number_bytes(long double value, int64_t unit)
{
    long double bytes = value * (long double)unit;
    return bytes >= 0 && bytes <= (long double)FM_BYTES_MAX ? (int64_t)(bytes + 0.5L) : FM_UNKNOWN;
}

int64_t fm_number_unit(const char **text)
{
    static const char prefixes[] = "KMGTPE";
    static const char *const endings[] = {"bytes", "byte", "iB", "ib", "IB", "B", "b", ""};
    const char *prefix = **text ? strchr(prefixes, **text & ~0x20) : NULL;
    prefix = prefix && *prefix ? prefix : NULL;
    const char *rest = *text + (prefix != NULL);
    for (size_t i = 0; i < FM_COUNT(endings); i++) {
        if (!fm_text_starts(rest, endings[i]))
            continue;
        const char *end = rest + strlen(endings[i]);
        if (end == *text || ((*end | 0x20) >= 'a' && (*end | 0x20) <= 'z'))
            return 0;
        *text = end;
        return prefix ? (int64_t)1 << (10 * (prefix - prefixes + 1)) : 1;
    }
    return 0;
}
