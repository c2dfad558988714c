/* A worker's error, which mp.spawn and process pools hand to the parent as a traceback in words. */
#include <stdio.h>
#include <stdlib.h>

#include "agent/agent.h"
#include "base/text.h"

#define HEADING "Traceback (most recent call last):\n"

const char *fm_relayed_text(fm_object *error)
{
    const char *name = "msg";
    if (strcmp(fm_type_name(error->type), "ProcessRaisedException") != 0) {
        error = fm_py.PyException_GetCause(error);
        fm_py.Py_DecRef(error); /* the exception keeps it alive, and it its attributes */
        if (!error || !strstr(fm_type_name(error->type), "RemoteTraceback"))
            return NULL;
        name = "tb";
    }
    fm_object *attributes = fm_py.PyObject_GenericGetDict(error, NULL);
    fm_object *words =
        fm_object_is(attributes, FM_PY_DICT) ? fm_py.PyDict_GetItemString(attributes, name) : NULL;
    const char *text = fm_object_is(words, FM_PY_STR) ? fm_py.PyUnicode_AsUTF8(words) : NULL;
    fm_py.PyErr_Clear();
    fm_py.Py_DecRef(attributes);

    /* Of chained errors, the last is the one that the worker failed with. */
    const char *last = text ? strstr(text, HEADING) : NULL;
    for (const char *next; last && (next = strstr(last, ":\n\n" HEADING));)
        last = next + strlen(":\n\n");
    return last ? last + strlen(HEADING) : NULL;
}

static const char *next_line(const char *text)
{
    text += strcspn(text, "\n");
    return text + (*text != '\0');
}

const char *fm_relayed_error(const char *text)
{
    while (*text == ' ')
        text = next_line(text);
    return text;
}

uint32_t fm_relayed_stack(const char *text)
{
    fm_visit visit;
    if (!fm_tracer_enter(&visit))
        return FM_NONE;
    fm_writer *writer = &visit.tracer->writer;
    uint32_t node = FM_NONE;
    for (; *text == ' ' && node != FM_NO_ROOM; text = next_line(text)) {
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
