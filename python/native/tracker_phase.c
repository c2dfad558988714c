/* The base of PhaseHandle: entering and leaving a tracker's phase, which a training loop does
 * several times a step. `run` is a floodmark._run.Run. */
#include "tracker.h"

#include <structmember.h>

typedef struct handle {
    PyObject ob_base;
    PyObject *name, *recorded;
    PyObject *tracker, *metadata; /* until it is entered */
    PyObject *run, *core, *stack; /* once entered, except in a forked child */
    PyObject *parent;             /* or NULL */
    fm_track_note *scope;
    long long sequence;
    char closed;
} handle;

enum {
    RUN,
    INHERITED,
    RUNNING,
    ABANDONED,
    POLLED,
    SUPPLY,
    CORE,
    PLACE,
    HERE,
    NAME,
    STRIP,
    WORDS
};

static PyObject *words[WORDS], *protocol_error;

/* 1, 0, or -1 with an exception set. */
static int flag(PyObject *object, int word)
{
    PyObject *value = PyObject_GetAttr(object, words[word]);
    int result = value ? PyObject_IsTrue(value) : -1;
    Py_XDECREF(value);
    return result;
}

/* A source that only Python can read is read before each boundary. */
static int supply(PyObject *run)
{
    int wanted = flag(run, POLLED);
    if (wanted <= 0 || (wanted = flag(run, RUNNING)) <= 0)
        return wanted;
    PyObject *done = PyObject_CallMethodObjArgs(run, words[SUPPLY], NULL);
    Py_XDECREF(done);
    return done ? 0 : -1;
}

static int fail_inactive(void)
{
    PyErr_SetString(PyExc_RuntimeError, "Tracking must be active before entering a phase.");
    return -1;
}

/* Makes the name a stripped str, and returns it without the lone surrogates that a file's name may
 * hold. */
static PyObject *settle_name(handle *self)
{
    Py_ssize_t size = 0;
    const signed char *text = (const signed char *)PyUnicode_AsUTF8AndSize(self->name, &size);
    if (!text)
        PyErr_Clear();
    else if (size && text[0] > ' ' && text[size - 1] > ' ')
        return Py_NewRef(self->name);
    PyObject *given = PyObject_Str(self->name);
    PyObject *name = given ? PyObject_CallMethodObjArgs(given, words[STRIP], NULL) : NULL;
    Py_XDECREF(given);
    if (!name)
        return NULL;
    if (PyUnicode_GetLength(name) <= 0) {
        Py_DECREF(name);
        return PyErr_Format(PyExc_ValueError, "A phase's name must not be blank.");
    }
    Py_DECREF(self->name);
    self->name = name;
    if (PyUnicode_AsUTF8AndSize(name, NULL))
        return Py_NewRef(name);
    PyErr_Clear();
    PyObject *bytes = PyUnicode_AsEncodedString(name, "utf-8", "backslashreplace");
    PyObject *escaped = bytes ? PyUnicode_FromEncodedObject(bytes, "utf-8", NULL) : NULL;
    Py_XDECREF(bytes);
    return escaped;
}

static fm_track_note *make_scope(const handle *self, PyObject *name, PyObject *thread)
{
    int any = PyObject_IsTrue(self->metadata);
    PyObject *attributes =
        any > 0    ? PyObject_CallFunctionObjArgs((PyObject *)&PyDict_Type, self->metadata, NULL)
        : any == 0 ? Py_NewRef(Py_None)
                   : NULL;
    PyObject *label = attributes ? PyObject_GetAttr(thread, words[NAME]) : NULL;
    fm_track_note *scope = label ? fm_py_note(name, label, attributes) : NULL;
    Py_XDECREF(label);
    Py_XDECREF(attributes);
    return scope;
}

/* `here` is this thread, and the list of its open handles. */
static int record_entry(handle *self, PyObject *run, PyObject *name, PyObject *here)
{
    PyObject *stack = PyTuple_GetItem(here, 1);
    fm_track_note *scope = stack ? make_scope(self, name, PyTuple_GetItem(here, 0)) : NULL;
    PyObject *core = scope ? PyObject_GetAttr(run, words[CORE]) : NULL;
    Py_ssize_t depth = PyList_Size(stack);
    int rc = core ? PyList_Append(stack, (PyObject *)self) : -1;
    if (rc == 0) {
        handle *parent = depth ? (handle *)PyList_GetItem(stack, depth - 1) : NULL;
        scope->parent = parent ? fm_track_note_keep(parent->scope) : NULL;
        scope->thread_id = PyThread_get_thread_ident();
        if (fm_tracker_boundary(fm_py_tracker_of(core), FM_TRACK_PHASE_ENTER, scope)) {
            self->run = Py_NewRef(run);
            self->core = core;
            self->stack = Py_NewRef(stack);
            self->parent = Py_XNewRef((PyObject *)parent);
            self->scope = scope;
            self->sequence = scope->sequence;
            return 0;
        }
        PySequence_DelItem(stack, depth);
        rc = fail_inactive();
    }
    fm_track_note_free(scope);
    Py_XDECREF(core);
    return rc;
}

static int enter_run(handle *self, PyObject *run, PyObject *name)
{
    PyObject *place = supply(run) < 0 ? NULL : PyObject_GetAttr(run, words[PLACE]);
    PyObject *here = place ? PyObject_GetAttr(place, words[HERE]) : NULL;
    int rc = here ? record_entry(self, run, name, here) : -1;
    Py_XDECREF(here);
    Py_XDECREF(place);
    return rc;
}

static PyObject *enter(PyObject *object, PyObject *unused)
{
    (void)unused;
    handle *self = (handle *)object;
    if (self->closed)
        return PyErr_Format(protocol_error, "Phase %R is closed: call tracker.phase() again.",
                            self->name);
    if (!self->tracker)
        return Py_NewRef(object);
    PyObject *run = PyObject_GetAttr(self->tracker, words[RUN]);
    int running = !run ? -1 : run == Py_None ? 0 : flag(run, RUNNING);
    /* A forked worker runs the same code as its parent, but has no session to add to. */
    int allowed = running ? running : flag(self->tracker, INHERITED);
    PyObject *name = (allowed ? allowed : fail_inactive()) > 0 ? settle_name(self) : NULL;
    PyObject *recorded = name ? fm_py_phase_enter(name) : NULL;
    if (recorded && running && enter_run(self, run, name) < 0) {
        fm_py_phase_exit(recorded);
        Py_CLEAR(recorded);
    }
    Py_XDECREF(name);
    Py_XDECREF(run);
    if (!recorded)
        return NULL;
    self->recorded = recorded;
    Py_CLEAR(self->tracker);
    /* The metadata may hold tensors. */
    PyObject *metadata = self->metadata;
    self->metadata = Py_NewRef(Py_None);
    Py_DECREF(metadata);
    return Py_NewRef(object);
}

/* Closes it if it may be closed. `*fault` is a breach of the protocol, or stays NULL. */
static int leave_run(PyObject **fault, handle *self)
{
    int abandoned = self->run ? flag(self->run, ABANDONED) : 1;
    if (abandoned) {
        self->closed = (char)(abandoned > 0);
        return abandoned > 0 ? 0 : -1;
    }
    Py_ssize_t top = PyList_Size(self->stack) - 1;
    handle *innermost = (handle *)PyList_GetItem(self->stack, top);
    if (!innermost)
        return -1;
    if (self->scope->thread_id != PyThread_get_thread_ident()) {
        *fault = PyUnicode_FromString("was entered on another thread");
    } else if (innermost != self) {
        *fault = PyUnicode_FromFormat("cannot be closed before %R", innermost->name);
    } else {
        if (supply(self->run) < 0 || PySequence_DelItem(self->stack, top) < 0)
            return -1;
        self->closed = true;
        if (fm_tracker_boundary(fm_py_tracker_of(self->core), FM_TRACK_PHASE_EXIT, self->scope))
            return 0;
        *fault = PyUnicode_FromString("was still open when tracking stopped");
    }
    return *fault ? 0 : -1;
}

static PyObject *leave(PyObject *object, PyObject *const *arguments, Py_ssize_t count)
{
    handle *self = (handle *)object;
    if (self->closed || self->tracker)
        Py_RETURN_NONE;
    PyObject *fault = NULL;
    int rc = leave_run(&fault, self);
    if (self->closed)
        fm_py_phase_exit(self->recorded);
    /* The job's own exception matters more. */
    if (fault && (!count || arguments[0] == Py_None)) {
        PyErr_Format(protocol_error, "Phase %R %U.", self->name, fault);
        rc = -1;
    }
    Py_XDECREF(fault);
    return rc < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    (void)keywords;
    PyObject *tracker, *name, *metadata;
    if (!PyArg_UnpackTuple(arguments, "PhaseHandle", 3, 3, &tracker, &name, &metadata))
        return NULL;
    handle *self = (handle *)PyType_GenericAlloc(type, 0);
    if (self) {
        self->tracker = Py_NewRef(tracker);
        self->name = Py_NewRef(name);
        self->metadata = Py_NewRef(metadata);
    }
    return (PyObject *)self;
}

#define REFERENCES(self)                                                                           \
    {(self)->name,     (self)->recorded, (self)->tracker,                                          \
     (self)->metadata, (self)->run,      (self)->core,                                             \
     (self)->stack,    (self)->parent,   (PyObject *)Py_TYPE((PyObject *)(self))}

/* Every cycle passes through a list or a dict, so it needs no clearing of its own. */
static int traverse(PyObject *object, visitproc visit, void *arg)
{
    PyObject *all[] = REFERENCES((handle *)object);
    for (size_t i = 0; i < FM_COUNT(all); i++)
        Py_VISIT(all[i]);
    return 0;
}

static void destroy(PyObject *object)
{
    PyObject *all[] = REFERENCES((handle *)object);
    PyObject_GC_UnTrack(object);
    fm_track_note_free(((handle *)object)->scope);
    PyObject_GC_Del(object);
    for (size_t i = 0; i < FM_COUNT(all); i++)
        Py_XDECREF(all[i]);
}

int fm_py_add_phase_handle(PyObject *module)
{
    static const char *const texts[WORDS] = {
        [RUN] = "_run",        [INHERITED] = "_inherited",
        [RUNNING] = "running", [ABANDONED] = "abandoned",
        [POLLED] = "polled",   [SUPPLY] = "supply",
        [CORE] = "core",       [PLACE] = "phases",
        [HERE] = "here",       [NAME] = "name",
        [STRIP] = "strip",
    };
    static PyMethodDef methods[] = {
        {"__enter__", enter, METH_NOARGS, NULL},
        {"__exit__", (PyCFunction)(void (*)(void))leave, METH_FASTCALL, NULL},
        {0},
    };
    static PyMemberDef members[] = {
        {"name", T_OBJECT, offsetof(handle, name), READONLY, NULL},
        {"closed", T_BOOL, offsetof(handle, closed), READONLY, NULL},
        {"_tracker", T_OBJECT, offsetof(handle, tracker), READONLY, NULL},
        {"_metadata", T_OBJECT, offsetof(handle, metadata), READONLY, NULL},
        {"_run", T_OBJECT, offsetof(handle, run), READONLY, NULL},
        {"_parent", T_OBJECT, offsetof(handle, parent), READONLY, NULL},
        {"_sequence", T_LONGLONG, offsetof(handle, sequence), READONLY, NULL},
        {0},
    };
    static PyType_Slot slots[] = {{Py_tp_new, create},        {Py_tp_dealloc, destroy},
                                  {Py_tp_traverse, traverse}, {Py_tp_methods, methods},
                                  {Py_tp_members, members},   {0}};
    static PyType_Spec spec = {"floodmark._native.PhaseStay", sizeof(handle), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
                               slots};
    for (size_t i = 0; i < WORDS; i++)
        if (!(words[i] = PyUnicode_InternFromString(texts[i])))
            return -1;
    protocol_error = PyErr_NewExceptionWithDoc(
        "floodmark.phases.PhaseProtocolError",
        "A phase was closed out of order, on another thread, or after tracking stopped.",
        PyExc_RuntimeError, NULL);
    if (!protocol_error || PyModule_AddObjectRef(module, "PhaseProtocolError", protocol_error) < 0)
        return -1;
    PyObject *type = PyType_FromSpec(&spec);
    int rc = type ? PyModule_AddType(module, (PyTypeObject *)type) : -1;
    Py_XDECREF(type);
    return rc;
}
