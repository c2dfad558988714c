/* Text from outside: file names, commands and source lines hold any bytes at all. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define FM_REPLACEMENT 0xfffdU

/* Decodes the character at `*text`, which is not the NUL, and moves past it. A byte that is not
 * UTF-8 gives FM_REPLACEMENT. */
uint32_t fm_text_next(const char **text);

/* Copies as much of `text` as fits, with '?' for whatever could act on a terminal: controls,
 * direction overrides and bytes that are not UTF-8. Tabs and line ends become spaces. */
void fm_text_printable(char *out, size_t size, const char *text);

/* The number of characters. */
size_t fm_text_length(const char *text);

/* How many of a text's `size` bytes fit in `room` without cutting a character. */
static inline size_t fm_text_fit(const char *text, size_t size, size_t room)
{
    while (size > room && room && (text[room] & 0xc0) == 0x80)
        room--;
    return size < room ? size : room;
}

static inline bool fm_text_starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* What follows the first LF, CR or CRLF, or the end of the text. */
static inline const char *fm_text_next_line(const char *text)
{
    text += strcspn(text, "\r\n");
    return *text ? text + (fm_text_starts(text, "\r\n") ? 2 : 1) : text;
}

bool fm_text_ends(const char *text, const char *suffix);

/* What follows the last slash. */
const char *fm_text_basename(const char *path);

/* The value of `text` if it is all decimal digits and fits, else FM_UNKNOWN. NULL is unknown. */
int64_t fm_text_number(const char *text);
