/* CPython's API and objects, for code that holds the GIL but was built without Python's headers. */
#pragma once

#include "probe/cpython.h"
#include "probe/peek.h"

/* PyObject's first two words. The count's upper half holds flags in 3.14. */
typedef struct fm_object {
    uint32_t references, unused;
    struct fm_object *type;
} fm_object;

typedef int fm_visitor(fm_object *object, void *context);

/* PyMethodDef. */
typedef struct fm_method {
    const char *name;
    fm_object *(*function)(fm_object *self, fm_object *arguments);
    int flags;
    const char *doc;
} fm_method;

enum {
    FM_TAKES_TUPLE = 1
};

#define FM_PYTHON_API(X)                                                                           \
    X(int, PyGILState_Ensure, (void))                                                              \
    X(void, PyGILState_Release, (int))                                                             \
    X(void *, PyEval_SaveThread, (void))                                                           \
    X(void, PyEval_RestoreThread, (void *))                                                        \
    X(void, Py_IncRef, (fm_object *))                                                              \
    X(void, Py_DecRef, (fm_object *))                                                              \
    X(void, PyErr_Clear, (void))                                                                   \
    X(fm_object *, PyException_GetCause, (fm_object *))                                            \
    X(fm_object *, PyException_GetTraceback, (fm_object *))                                        \
    X(int, PyGC_Enable, (void))                                                                    \
    X(int, PyGC_Disable, (void))                                                                   \
    X(fm_object *, Py_BuildValue, (const char *, ...))                                             \
    X(int, PyArg_ParseTuple, (fm_object *, const char *, ...))                                     \
    X(fm_object *, Py_CompileStringExFlags, (const char *, const char *, int, int[2], int))        \
    X(fm_object *, PyEval_EvalCode, (fm_object *, fm_object *, fm_object *))                       \
    X(fm_object *, PyCFunction_NewEx, (const fm_method *, fm_object *, fm_object *))               \
    X(fm_object *, PyObject_Call, (fm_object *, fm_object *, fm_object *))                         \
    X(fm_object *, PyObject_CallNoArgs, (fm_object *))                                             \
    X(fm_object *, PyObject_CallFunctionObjArgs, (fm_object *, ...))                               \
    X(fm_object *, PyObject_CallMethod, (fm_object *, const char *, const char *, ...))            \
    X(fm_object *, PyObject_GetAttr, (fm_object *, fm_object *))                                   \
    X(fm_object *, PyObject_GetAttrString, (fm_object *, const char *))                            \
    X(fm_object *, PyObject_GenericGetDict, (fm_object *, void *))                                 \
    X(int, PyObject_IS_GC, (fm_object *))                                                          \
    X(long, PyObject_Hash, (fm_object *))                                                          \
    X(fm_object *, PyImport_GetModuleDict, (void))                                                 \
    X(fm_object *, PySys_GetObject, (const char *))                                                \
    X(int, PyDict_Next, (fm_object *, long *, fm_object **, fm_object **))                         \
    X(fm_object *, PyDict_GetItem, (fm_object *, fm_object *))                                     \
    X(fm_object *, PyDict_GetItemString, (fm_object *, const char *))                              \
    X(int, PyDict_SetItemString, (fm_object *, const char *, fm_object *))                         \
    X(fm_object *, PyList_New, (long))                                                             \
    X(int, PyList_Append, (fm_object *, fm_object *))                                              \
    X(long long, PyLong_AsLongLong, (fm_object *))                                                 \
    X(const char *, PyUnicode_AsUTF8, (fm_object *))                                               \
    X(int, PyCode_Addr2Line, (fm_object *, int))

#define FM_PYTHON_MEMBER(result, name, parameters)                                                 \
    result(*name) parameters; /* NOLINT(bugprone-macro-parentheses): a declarator */

typedef struct fm_python_api {
    FM_PYTHON_API(FM_PYTHON_MEMBER)
    /* From 3.11. Between them, no tracer, profiler or monitor sees the thread. */
    void (*enter_tracing)(uintptr_t thread), (*leave_tracing)(uintptr_t thread);
} fm_python_api;

extern FM_HIDDEN fm_python_api fm_py;

/* Fills in fm_py. False if the interpreter lacks a function. */
bool fm_py_load(void);

static inline fm_object *fm_object_at(const void *object, ptrdiff_t offset)
{
    return (fm_object *)fm_read_word((uintptr_t)object + (uintptr_t)offset, false);
}

static inline bool fm_type_has(const fm_object *type, uintptr_t flags)
{
    return fm_word_at(type, FM_PY_TYPE_FLAGS) & flags;
}

static inline bool fm_object_is(const fm_object *object, uintptr_t flags)
{
    return object && fm_type_has(object->type, flags);
}

/* "numpy.ndarray" for a type written in C, but just "Trainer" for a class. */
static inline const char *fm_type_name(const fm_object *type)
{
    return (const char *)fm_word_at(type, FM_PY_TYPE_NAME);
}

/* Of a list, tuple, dict, deque, bytes or str. */
static inline int64_t fm_object_size(const fm_object *object)
{
    return (int64_t)fm_word_at(object, FM_PY_OBJECT_SIZE);
}

/* Of a list or tuple. Any may be NULL while it is being built. */
static inline fm_object **fm_object_items(const fm_object *object)
{
    return fm_object_is(object, FM_PY_LIST)
               ? (fm_object **)fm_word_at(object, FM_PY_ITEMS)
               : (fm_object **)((uintptr_t)object + fm_python.layout.tuple_items);
}

/* Visits what the garbage collector would, until `visit` returns other than 0. */
void fm_object_traverse(fm_object *object, fm_visitor *visit, void *context);

/* A str's text, or NULL for anything else. */
const char *fm_object_text(fm_object *object);

/* An imported module's globals, borrowed, or NULL. */
fm_object *fm_module_globals(const char *name);

/* sys.last_traceback, borrowed, or NULL. */
fm_object *fm_last_traceback(void);

/* Calls a method, or reads an attribute, as `type` itself defines it and whatever a subclass does.
 * NULL, with no exception set, on failure. */
fm_object *fm_object_ask(fm_object *object, fm_object *type, const char *name);
/* Releases `object`, and returns it as a number, or INT64_MIN. */
int64_t fm_object_take_number(fm_object *object);
