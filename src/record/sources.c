#include "record/sources.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "os/file.h"

#define SOURCE_LIMIT (4 * FM_MIB)

const char *fm_sources_line(fm_sources *sources, const char *path, int line, int64_t loaded)
{
    if (path[0] != '/' || line < 1)
        return NULL;
    /* A copy that was read before an edit stays right for the processes that were running then. */
    if (strcmp(sources->path, path) != 0 || loaded > sources->read_at) {
        sources->read_at = fm_clock_wall();
        fm_buf_clear(&sources->content);
        if (fm_path_format(sources->path, "%s", path) < 0 || !fm_known(fm_path_size(path)) ||
            fm_file_read(&sources->content, path, SOURCE_LIMIT) < 0)
            fm_buf_clear(&sources->content);
        sources->modified = fm_path_modified(path);
    }
    if (sources->modified > loaded)
        return NULL;

    const char *text = fm_buf_string(&sources->content);
    if (fm_text_starts(text, "\xef\xbb\xbf"))
        text += 3;
    for (; *text && line > 1; line--)
        text = fm_text_next_line(text);
    return fm_sources_trim(sources, text);
}

const char *fm_sources_trim(fm_sources *sources, const char *text)
{
    text += strspn(text, " \t\f");
    size_t length = strcspn(text, "\r\n");
    while (length && strchr(" \t", text[length - 1]))
        length--;
    length = fm_text_fit(text, length, sizeof sources->line - 1);
    memcpy(sources->line, text, length);
    sources->line[length] = '\0';
    return length ? sources->line : NULL;
}

void fm_sources_free(fm_sources *sources)
{
    fm_buf_free(&sources->content);
}
