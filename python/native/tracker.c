/* track/tracker.h, for Python: running a tracker. _native.pyi describes the methods. */
#include "tracker.h"

#include "telemetry.h"

static int read_options(fm_tracker_options *out, fm_pool *pool, PyObject *record, PyObject *gpu)
{
    if (fm_py_event(&out->voice.blank, pool, record) < 0)
        return -1;
    out->voice.blank.schema_version = 0;
    if (gpu == Py_None)
        return 0;
    const char *uuid, *pci;
    if (!PyArg_ParseTuple(gpu, "iss", &out->place.ordinal, &uuid, &pci))
        return -1;
    out->place.space = FM_TRACK_GPU;
    snprintf(out->place.uuid, sizeof out->place.uuid, "%s", uuid);
    snprintf(out->place.pci, sizeof out->place.pci, "%s", pci);
    return 0;
}

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    static char *names[] = {"record", "dialect",      "interval_ns", "history", "on_host",
                            "gpu",    "torch_device", "sink",        NULL};
    PyObject *record, *gpu, *sink;
    int dialect, on_host, torch_device;
    long long interval;
    Py_ssize_t history;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "OiLnpOiO", names, &record, &dialect,
                                     &interval, &history, &on_host, &gpu, &torch_device, &sink))
        return NULL;
    fm_tracker_options options = {
        .voice.dialect = (fm_track_dialect)dialect,
        .place.space = on_host ? FM_TRACK_HOST : FM_TRACK_ELSEWHERE,
        .interval_ns = interval,
        .history = (size_t)FM_MAX(history, 0),
    };
    if (sink != Py_None && !(options.sink = fm_py_sink(sink)))
        return NULL;
    fm_pool pool = {0};
    fm_py_tracker *self = NULL;
    if (read_options(&options, &pool, record, gpu) == 0)
        self = (fm_py_tracker *)PyType_GenericAlloc(type, 0);
    if (self) {
        self->sink = Py_NewRef(sink);
        int rc = on_host             ? fm_meter_resident(&options.meter)
                 : torch_device >= 0 ? fm_meter_torch(&options.meter, torch_device)
                                     : 0;
        if (rc < 0 || (rc = fm_tracker_open(&self->tracker, &options)) < 0) {
            fm_py_raise(rc);
            Py_CLEAR(self);
        }
    }
    fm_pool_free(&pool);
    return (PyObject *)self;
}

static void destroy(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    fm_tracker_free(fm_py_tracker_of(self));
    Py_XDECREF(((fm_py_tracker *)self)->sink);
    PyObject_Free(self);
    Py_DECREF(type);
}

static PyObject *start(PyObject *self, PyObject *unused)
{
    (void)unused;
    int rc;
    FM_UNLOCKED(rc = fm_tracker_start(fm_py_tracker_of(self)));
    return rc < 0 ? fm_py_raise(rc) : Py_NewRef(Py_None);
}

static PyObject *halt(PyObject *self, PyObject *unused)
{
    (void)unused;
    FM_UNLOCKED(fm_tracker_halt(fm_py_tracker_of(self)));
    Py_RETURN_NONE;
}

static PyObject *stop(PyObject *self, PyObject *unused)
{
    (void)unused;
    FM_UNLOCKED(fm_tracker_stop(fm_py_tracker_of(self)));
    Py_RETURN_NONE;
}

static PyObject *clear(PyObject *self, PyObject *unused)
{
    (void)unused;
    fm_tracker_clear(fm_py_tracker_of(self));
    Py_RETURN_NONE;
}

static PyObject *rouse(PyObject *self, PyObject *unused)
{
    (void)unused;
    fm_tracker_rouse(fm_py_tracker_of(self));
    Py_RETURN_NONE;
}

static PyObject *set_thresholds(PyObject *self, PyObject *arguments)
{
    fm_thresholds to;
    if (!PyArg_ParseTuple(arguments, "ddddd", &to.warning_percent, &to.critical_percent,
                          &to.growth_bytes, &to.fragmentation, &to.limit_bytes))
        return NULL;
    fm_tracker_set_thresholds(fm_py_tracker_of(self), &to);
    Py_RETURN_NONE;
}

static PyObject *await_tick(PyObject *self, PyObject *unused)
{
    (void)unused;
    bool going;
    FM_UNLOCKED(going = fm_tracker_await_tick(fm_py_tracker_of(self)));
    return PyBool_FromLong(going);
}

static PyObject *wants_supply(PyObject *self, PyObject *unused)
{
    (void)unused;
    return PyBool_FromLong(fm_tracker_wants_supply(fm_py_tracker_of(self)));
}

static PyObject *supply(PyObject *self, PyObject *arguments)
{
    fm_supply given;
    fm_reading *reading = &given.reading;
    int tick;
    if (!PyArg_ParseTuple(arguments, "(O&O&O&O&O&O&O&O&)zzp", fm_py_to_size, &reading->allocated,
                          fm_py_to_size, &reading->reserved, fm_py_to_size, &reading->active,
                          fm_py_to_size, &reading->inactive, fm_py_to_size, &reading->used,
                          fm_py_to_size, &reading->free, fm_py_to_size, &reading->total,
                          fm_py_to_size, &given.peak, &given.error, &given.missing, &tick))
        return NULL;
    /* Only a tick may wait for the driver, and taking the GIL back can take milliseconds. */
    if (tick)
        FM_UNLOCKED(fm_tracker_supply(fm_py_tracker_of(self), &given, true));
    else
        fm_tracker_supply(fm_py_tracker_of(self), &given, false);
    Py_RETURN_NONE;
}

static PyObject *read_now(PyObject *self, PyObject *unused)
{
    (void)unused;
    fm_reading reading;
    FM_UNLOCKED(reading = fm_tracker_read(fm_py_tracker_of(self)));
    return fm_py_reading(&reading);
}

fm_track_note *fm_py_note(PyObject *text, PyObject *label, PyObject *object)
{
    PyObject *strs[] = {text, label}, *escaped[] = {NULL, NULL};
    const char *parts[] = {NULL, NULL};
    for (size_t i = 0; i < FM_COUNT(strs) && (i == 0 || parts[0]); i++) {
        parts[i] = PyUnicode_AsUTF8AndSize(strs[i], NULL);
        if (!parts[i] && PyErr_ExceptionMatches(PyExc_UnicodeEncodeError)) {
            PyErr_Clear();
            escaped[i] = PyUnicode_AsEncodedString(strs[i], "utf-8", "backslashreplace");
            parts[i] = escaped[i] ? PyBytes_AsString(escaped[i]) : NULL;
        }
    }
    fm_buf json = {0};
    fm_track_note *note = NULL;
    if (parts[1] && (object == Py_None || fm_py_json_dump(&json, object) == 0) &&
        !(note = fm_track_note_new(parts[0], parts[1], json.data)))
        PyErr_NoMemory();
    fm_buf_free(&json);
    Py_XDECREF(escaped[0]);
    Py_XDECREF(escaped[1]);
    return note;
}

static PyObject *add_note(PyObject *self, PyObject *arguments)
{
    PyObject *type, *context, *metadata;
    if (!PyArg_ParseTuple(arguments, "UUO!", &type, &context, &PyDict_Type, &metadata))
        return NULL;
    fm_track_note *note = fm_py_note(context, type, metadata);
    if (!note)
        return NULL;
    FM_UNLOCKED(fm_tracker_note(fm_py_tracker_of(self), note));
    fm_track_note_free(note);
    Py_RETURN_NONE;
}

int fm_py_add_tracker(PyObject *module)
{
    static PyMethodDef methods[] = {
        {"start", start, METH_NOARGS, NULL},
        {"halt", halt, METH_NOARGS, NULL},
        {"stop", stop, METH_NOARGS, NULL},
        {"clear", clear, METH_NOARGS, NULL},
        {"set_thresholds", set_thresholds, METH_VARARGS, NULL},
        {"await_tick", await_tick, METH_NOARGS, NULL},
        {"wants_supply", wants_supply, METH_NOARGS, NULL},
        {"supply", supply, METH_VARARGS, NULL},
        {"read", read_now, METH_NOARGS, NULL},
        {"note", add_note, METH_VARARGS, NULL},
        {"await_alert", fm_py_tracker_await_alert, METH_VARARGS, NULL},
        {"rouse", rouse, METH_NOARGS, NULL},
        {"count", fm_py_tracker_count, METH_VARARGS, NULL},
        {"events", fm_py_tracker_events, METH_VARARGS, NULL},
        {"export", fm_py_tracker_export, METH_VARARGS, NULL},
        {"series", fm_py_tracker_series, METH_VARARGS, NULL},
        {"state", fm_py_tracker_state, METH_NOARGS, NULL},
        {0},
    };
    static PyType_Slot slots[] = {
        {Py_tp_new, create}, {Py_tp_dealloc, destroy}, {Py_tp_methods, methods}, {0}};
    static PyType_Spec spec = {"floodmark._native.Tracker", sizeof(fm_py_tracker), 0,
                               Py_TPFLAGS_DEFAULT, slots};
    PyObject *type = PyType_FromSpec(&spec);
    int rc = type ? PyModule_AddObjectRef(module, "Tracker", type) : -1;
    Py_XDECREF(type);
    return rc < 0 ? rc : fm_py_add_phase_handle(module);
}
