#include "agent/python.h"

fm_python_api fm_py;

static void *find(const char *name)
{
    return fm_library_function(name, NULL, FM_SEARCH_ALL);
}

bool fm_py_load(void)
{
    bool whole = true;
#define LOAD(result, name, parameters) whole &= (fm_py.name = find(#name)) != NULL;
    FM_PYTHON_API(LOAD)
    if (fm_python.layout.minor > 10) {
        fm_py.enter_tracing = find("PyThreadState_EnterTracing");
        fm_py.leave_tracing = find("PyThreadState_LeaveTracing");
    }
    return whole;
}

void fm_object_traverse(fm_object *object, fm_visitor *visit, void *context)
{
    int (*traverse)(fm_object *, fm_visitor *, void *) =
        (void *)fm_word_at(object->type, FM_PY_TYPE_TRAVERSE);
    if (traverse && fm_py.PyObject_IS_GC(object))
        traverse(object, visit, context);
}

const char *fm_object_text(fm_object *object)
{
    if (!fm_object_is(object, FM_PY_STR) || fm_object_size(object) > 4096)
        return NULL;
    const char *text = fm_py.PyUnicode_AsUTF8(object);
    if (!text)
        fm_py.PyErr_Clear();
    return text;
}

fm_object *fm_module_globals(const char *name)
{
    fm_object *module = fm_py.PyDict_GetItemString(fm_py.PyImport_GetModuleDict(), name);
    bool plain = module && !fm_type_has(module->type, FM_PY_HEAP_TYPE) &&
                 strcmp(fm_type_name(module->type), "module") == 0;
    return plain ? fm_object_at(module, FM_PY_MODULE_DICT) : NULL;
}

fm_object *fm_last_traceback(void)
{
    fm_object *entry = fm_py.PySys_GetObject("last_traceback");
    bool plain = entry && !fm_type_has(entry->type, FM_PY_HEAP_TYPE) &&
                 strcmp(fm_type_name(entry->type), "traceback") == 0;
    return plain ? entry : NULL;
}

fm_object *fm_object_ask(fm_object *object, fm_object *type, const char *name)
{
    fm_object *members = fm_object_at(type, FM_PY_TYPE_DICT), *result = NULL;
    fm_object *member = members ? fm_py.PyDict_GetItemString(members, name) : NULL;
    if (!member)
        return NULL;
    fm_object *(*get)(fm_object *, fm_object *, fm_object *) =
        (void *)fm_word_at(member->type, FM_PY_TYPE_GET);
    if (fm_word_at(member->type, FM_PY_TYPE_CALL))
        result = fm_py.PyObject_CallFunctionObjArgs(member, object, NULL);
    else if (get)
        result = get(member, object, object->type);
    if (!result)
        fm_py.PyErr_Clear();
    return result;
}

int64_t fm_object_take_number(fm_object *object)
{
    int64_t number = fm_object_is(object, FM_PY_INT) ? fm_py.PyLong_AsLongLong(object) : INT64_MIN;
    fm_py.PyErr_Clear();
    fm_py.Py_DecRef(object);
    return number;
}
