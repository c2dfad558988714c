/* A notebook's cells have no files. IPython leaves their text in `linecache`, for tracebacks. */
#include "agent/agent.h"
#include "base/text.h"

static fm_object *item_of(fm_object *sequence, uintptr_t type, int64_t index)
{
    bool has = fm_object_is(sequence, type) && index >= 0 && index < fm_object_size(sequence);
    return has ? fm_object_items(sequence)[index] : NULL;
}

static const char *cached_line(const char *file, int line)
{
    fm_object *globals = fm_module_globals("linecache");
    fm_object *cache = globals ? fm_py.PyDict_GetItemString(globals, "cache") : NULL;
    fm_object *entry =
        fm_object_is(cache, FM_PY_DICT) ? fm_py.PyDict_GetItemString(cache, file) : NULL;
    /* An entry is (size, time, lines, name). */
    fm_object *text = item_of(item_of(entry, FM_PY_TUPLE, 2), FM_PY_LIST, line - 1);
    return text ? fm_object_text(text) : NULL;
}

void fm_cells_answer(fm_shared_desk *desk)
{
    for (fm_shared_query *query = desk->queries; query < desk->queries + FM_QUERIES; query++) {
        if (FM_SHARED_LOAD(query->state) != FM_QUERY_ASKED)
            continue;
        const char *text = cached_line(query->text, query->line);
        text = text ? text + strspn(text, " \t\f") : "";
        size_t size = fm_text_fit(text, strlen(text), sizeof query->text - 1);
        *(char *)mempcpy(query->text, text, size) = '\0';
        FM_SHARED_STORE(query->state, FM_QUERY_ANSWERED);
    }
}
