/* floodmark.phase. The innermost stay is a context variable, so each thread and each asyncio task
 * nests on its own. Without a probe, nothing is kept at all. */
#include "module.h"

#include <dlfcn.h>

#include "probe/phase.h"

typedef struct stay_object {
    PyObject_HEAD fm_stay stay;
    PyObject *name;
    struct stay_object *parent; /* or NULL */
    uint64_t owner;             /* the serial of the phase object that entered it, or 0 */
    int depth;
    bool open;
} stay_object;

typedef struct phase_object {
    PyObject_HEAD PyObject *name;
    uint64_t serial;
    stay_object *latest; /* or NULL */
    bool shared;         /* it has been open twice at once, so an exit has to find its own stay */
} phase_object;

static const fm_phase_hooks *hooks;
static PyObject *stay_type, *get_innermost, *set_innermost;

/* The name without the spaces around it, or NULL with an exception set. */
static const char *text_of(size_t *size, PyObject *name)
{
    if (!PyUnicode_Check(name)) {
        PyErr_SetString(PyExc_TypeError, "a phase's name must be a str");
        return NULL;
    }
    Py_ssize_t whole;
    const char *text = PyUnicode_AsUTF8AndSize(name, &whole);
    if (!text)
        return NULL;
    static const char spaces[] = " \t\n\v\f\r";
    text += strspn(text, spaces);
    for (*size = strlen(text); *size && strchr(spaces, text[*size - 1]);)
        --*size;
    if (!*size)
        PyErr_SetString(PyExc_ValueError, "a phase's name must not be blank");
    return *size ? text : NULL;
}

static stay_object *as_stay(PyObject *object)
{
    return object && Py_TYPE(object) == (PyTypeObject *)stay_type ? (stay_object *)object : NULL;
}

static int make_innermost(stay_object *stay)
{
    PyObject *token = PyObject_CallFunctionObjArgs(set_innermost, (PyObject *)stay, NULL);
    Py_XDECREF(token);
    return token ? 0 : -1;
}

static void leave(stay_object *stay)
{
    if (stay->open)
        hooks->leave(&stay->stay);
    stay->open = false;
}

PyObject *fm_py_phase_enter(PyObject *name)
{
    size_t size;
    const char *text = text_of(&size, name);
    if (!text || !hooks)
        return text ? Py_NewRef(Py_None) : NULL;
    PyObject *innermost = PyObject_CallNoArgs(get_innermost);
    stay_object *stay =
        innermost ? (stay_object *)PyType_GenericAlloc((PyTypeObject *)stay_type, 0) : NULL;
    if (stay) {
        /* A generator may have left out of turn, and a task may outlive the phase that made it. */
        stay_object *parent = as_stay(innermost);
        while (parent && !parent->open)
            parent = parent->parent;
        stay->name = Py_NewRef(name);
        stay->parent = (stay_object *)Py_XNewRef((PyObject *)parent);
        stay->depth = parent ? parent->depth + 1 : 1;
        fm_stay *above = parent ? &parent->stay : NULL;
        stay->stay =
            (fm_stay){.parent = above && stay->depth > FM_PHASE_DEPTH ? above->parent : above,
                      .name = text,
                      .size = size,
                      .thread = (int64_t)(PyThread_get_thread_ident() & (FM_BYTES_MAX - 1))};
        if (make_innermost(stay) < 0) {
            Py_CLEAR(stay);
        } else {
            stay->open = true;
            hooks->enter(&stay->stay);
        }
    }
    Py_XDECREF(innermost);
    return (PyObject *)stay;
}

/* It stays the innermost: the next entry looks past it, which is cheaper than setting another. */
void fm_py_phase_exit(PyObject *token)
{
    if (as_stay(token))
        leave(as_stay(token));
}

static void free_object(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    PyObject_Free(self);
    Py_DECREF(type);
}

static void stay_dealloc(PyObject *self)
{
    stay_object *stay = (stay_object *)self;
    Py_XDECREF(stay->name);
    stay_object *parent = stay->parent;
    free_object(self);
    /* A loop, because a long chain would overflow the stack. */
    while (parent && Py_REFCNT((PyObject *)parent) == 1) {
        stay = parent;
        parent = stay->parent;
        stay->parent = NULL;
        Py_DECREF((PyObject *)stay);
    }
    Py_XDECREF((PyObject *)parent);
}

static PyObject *phase_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    static uint64_t serial;
    static char *names[] = {"name", NULL};
    PyObject *name;
    size_t size;
    if (!keywords && PyTuple_Size(arguments) == 1)
        name = PyTuple_GetItem(arguments, 0);
    else if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O:phase", names, &name))
        return NULL;
    phase_object *phase = text_of(&size, name) ? PyObject_New(phase_object, type) : NULL;
    if (phase) {
        phase->name = Py_NewRef(name);
        phase->serial = ++serial;
        phase->latest = NULL;
        phase->shared = false;
    }
    return (PyObject *)phase;
}

static void phase_dealloc(PyObject *self)
{
    phase_object *phase = (phase_object *)self;
    Py_DECREF(phase->name);
    Py_XDECREF((PyObject *)phase->latest);
    free_object(self);
}

static PyObject *phase_enter(PyObject *self, PyObject *unused)
{
    (void)unused;
    phase_object *phase = (phase_object *)self;
    if (!hooks)
        Py_RETURN_NONE;
    stay_object *stay = (stay_object *)fm_py_phase_enter(phase->name), *earlier = phase->latest;
    if (!stay)
        return NULL;
    stay->owner = phase->serial;
    phase->shared |= earlier && earlier->open;
    phase->latest = stay;
    Py_XDECREF((PyObject *)earlier);
    Py_RETURN_NONE;
}

static PyObject *phase_exit(PyObject *self, PyObject *const *arguments, Py_ssize_t count)
{
    (void)arguments, (void)count;
    phase_object *phase = (phase_object *)self;
    PyObject *innermost = phase->shared ? PyObject_CallNoArgs(get_innermost) : NULL;
    if (phase->shared && !innermost)
        return NULL;
    stay_object *stay = as_stay(innermost);
    while (stay && !(stay->open && stay->owner == phase->serial))
        stay = stay->parent;
    fm_py_phase_exit((PyObject *)(stay ? stay : phase->latest));
    Py_XDECREF(innermost);
    Py_RETURN_NONE;
}

static PyObject *phase_call(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    static char *names[] = {"", NULL};
    PyObject *function;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O:phase", names, &function))
        return NULL;
    if (!PyCallable_Check(function))
        return PyErr_Format(PyExc_TypeError, "a phase can only decorate what is callable");
    if (!hooks)
        return Py_NewRef(function);
    PyObject *module = PyImport_ImportModule("floodmark._decorate");
    PyObject *name = ((phase_object *)self)->name;
    PyObject *result =
        module ? PyObject_CallMethod(module, "in_phase", "OO", name, function) : NULL;
    Py_XDECREF(module);
    return result;
}

static PyObject *phase_reduce(PyObject *self, PyObject *unused)
{
    (void)unused;
    return Py_BuildValue("O(O)", Py_TYPE(self), ((phase_object *)self)->name);
}

static PyMethodDef phase_methods[] = {
    {"__enter__", phase_enter, METH_NOARGS, NULL},
    {"__exit__", (PyCFunction)(void (*)(void))phase_exit, METH_FASTCALL, NULL},
    {"__reduce__", phase_reduce, METH_NOARGS, NULL},
    {0},
};

static PyType_Spec phase_spec = {
    "floodmark.phase", sizeof(phase_object), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
    (PyType_Slot[]){
        {Py_tp_new, phase_new},
        {Py_tp_dealloc, phase_dealloc},
        {Py_tp_call, phase_call},
        {Py_tp_methods, phase_methods},
        {Py_tp_doc, "phase(name)\n--\n\nNames a part of the job for `floodmark run`, as a context "
                    "manager or a decorator."},
        {0},
    }};

static PyType_Spec stay_spec = {"floodmark._native.Stay", sizeof(stay_object), 0,
                                Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                                (PyType_Slot[]){{Py_tp_dealloc, stay_dealloc}, {0}}};

static PyObject *enter_function(PyObject *module, PyObject *name)
{
    (void)module;
    return fm_py_phase_enter(name);
}

static PyObject *exit_function(PyObject *module, PyObject *token)
{
    (void)module;
    fm_py_phase_exit(token);
    Py_RETURN_NONE;
}

static int find_probe(void)
{
    const fm_phase_hooks *(*find)(void) = dlsym(RTLD_DEFAULT, FM_PHASE_FUNCTION);
    const fm_phase_hooks *found = find ? find() : NULL;
    if (!found) {
        dlerror();
        return 0;
    }
    PyObject *module = PyImport_ImportModule("contextvars");
    PyObject *type = module ? PyObject_GetAttrString(module, "ContextVar") : NULL;
    PyObject *name = type ? Py_BuildValue("(s)", "floodmark.phase") : NULL;
    PyObject *keywords = name ? Py_BuildValue("{sO}", "default", Py_None) : NULL;
    PyObject *variable = keywords ? PyObject_Call(type, name, keywords) : NULL;
    if (variable && (get_innermost = PyObject_GetAttrString(variable, "get")) &&
        (set_innermost = PyObject_GetAttrString(variable, "set")) &&
        (stay_type = PyType_FromSpec(&stay_spec)))
        hooks = found;
    Py_XDECREF(variable);
    Py_XDECREF(keywords);
    Py_XDECREF(name);
    Py_XDECREF(type);
    Py_XDECREF(module);
    return hooks ? 0 : -1;
}

int fm_py_add_phase(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"phase_enter", enter_function, METH_O, NULL},
        {"phase_exit", exit_function, METH_O, NULL},
        {0},
    };
    PyObject *type = find_probe() < 0 ? NULL : PyType_FromSpec(&phase_spec);
    int rc = type ? PyModule_AddType(module, (PyTypeObject *)type) : -1;
    Py_XDECREF(type);
    return rc < 0 ? rc : PyModule_AddFunctions(module, functions);
}
