/* A worker's error, which mp.spawn and process pools hand to the parent as a traceback in words. */
#include <stdio.h>
#include <stdlib.h>

#include "agent/agent.h"
#include "base/text.h"

#define HEADING "Traceback (most recent call last):\n"
#define CHAINED ":\n\n" HEADING
#define CAUSED "following exception" CHAINED

const char *fm_relayed_text(fm_object *error)
{
    const char *type = fm_type_name(error->type);
    bool spawned = strcmp(type, "ProcessRaisedException") == 0;
    if (!spawned && !strstr(type, "RemoteTraceback"))
        return NULL;
    fm_object *attributes = fm_py.PyObject_GenericGetDict(error, NULL);
    fm_object *words = fm_object_is(attributes, FM_PY_DICT)
                           ? fm_py.PyDict_GetItemString(attributes, spawned ? "msg" : "tb")
                           : NULL;
    const char *text = fm_object_is(words, FM_PY_STR) ? fm_py.PyUnicode_AsUTF8(words) : NULL;
    fm_py.PyErr_Clear();
    fm_py.Py_DecRef(attributes); /* the exception keeps them alive */

    /* An error that was being handled as the next came has been caught. */
    const char *first = text ? strstr(text, HEADING) : NULL;
    for (const char *next; first && (next = strstr(first, "exception occurred" CHAINED));)
        first = strstr(next, HEADING);
    return first ? first + strlen(HEADING) : NULL;
}

const char *fm_relayed_effect(const char *text)
{
    const char *next = strstr(text, CAUSED);
    return next ? next + strlen(CAUSED) : NULL;
}

void fm_relayed_error(char *out, size_t size, const char *text)
{
    while (*text == ' ')
        text = fm_text_next_line(text);
    const char *end = strstr(text, CHAINED);
    snprintf(out, end ? FM_MIN(size, (size_t)(end - text) + 1) : size, "%s", text);
}

uint32_t fm_relayed_stack(const char *text)
{
    fm_visit visit;
    if (!fm_tracer_enter(&visit))
        return FM_NONE;
    fm_writer *writer = &visit.tracer->writer;
    uint32_t node = FM_NONE;
    for (; *text == ' ' && node != FM_NO_ROOM; text = fm_text_next_line(text)) {
        char file[1024], line[10], function[256];
        if (!fm_text_starts(text, "  File \"") || fm_text_starts(text, "  File \"<"))
            continue;
        /* Without one of its frames, a stack could end at the wrong line. */
        if (sscanf(text, " File \"%1023[^\"]\", line %9[0-9], in %255[^\n]", file, line, function) <
            3)
            node = FM_NO_ROOM;
        else
            node = fm_writer_node(
                writer, (fm_shared_node){node, fm_writer_name(writer, file, strlen(file)),
                                         fm_writer_name(writer, function, strlen(function)),
                                         (int)strtol(line, NULL, 10)});
    }
    fm_tracer_leave(&visit);
    return node == FM_NO_ROOM ? FM_NONE : node;
}
