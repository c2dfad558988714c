#include <string.h>

#include "base/text.h"
#include "formats/csv.h"

bool fm_csv_guarded(const char *text)
{
    text += strspn(text, "' ");
    return *text && strchr("=+-@\t\r\n", *text);
}

void fm_csv_put(fm_buf *out, const char *text)
{
    if (!text)
        return;
    bool quoted = strpbrk(text, ",;\"\t\r\n") || *text == ' ' || fm_text_ends(text, " ");
    fm_buf_text(out, quoted ? "\"" : "");
    fm_buf_text(out, fm_csv_guarded(text) ? "'" : "");
    for (const char *quote; (quote = strchr(text, '"')); text = quote + 1) {
        fm_buf_add(out, text, (size_t)(quote - text));
        fm_buf_text(out, "\"\"");
    }
    fm_buf_text(out, text);
    fm_buf_text(out, quoted ? "\"" : "");
}
