/* The type _native.Tracker, whose methods lie in two files. */
#pragma once

#include "module.h"

#include "track/history.h"

typedef struct fm_py_tracker {
    PyObject ob_base;
    fm_tracker *tracker;
    PyObject *sink; /* keeps the C sink alive */
} fm_py_tracker;

static inline fm_tracker *fm_py_tracker_of(PyObject *self)
{
    return ((fm_py_tracker *)self)->tracker;
}

/* Runs a statement without the GIL. */
#define FM_UNLOCKED(statement)                                                                     \
    do {                                                                                           \
        PyThreadState *fm_saved_ = PyEval_SaveThread();                                            \
        statement;                                                                                 \
        PyEval_RestoreThread(fm_saved_);                                                           \
    } while (0)

/* Follows PyTorch's allocator on a device, after fm_torch_attach(). */
int fm_meter_torch(fm_meter *out, int device);

PyObject *fm_py_reading(const fm_reading *reading);

/* A note of two strs and an object, which may be None. NULL with an exception set. */
fm_track_note *fm_py_note(PyObject *text, PyObject *label, PyObject *object);

int fm_py_add_phase_handle(PyObject *module);

PyObject *fm_py_tracker_await_alert(PyObject *self, PyObject *arguments);
PyObject *fm_py_tracker_count(PyObject *self, PyObject *arguments);
PyObject *fm_py_tracker_events(PyObject *self, PyObject *arguments);
PyObject *fm_py_tracker_export(PyObject *self, PyObject *arguments);
PyObject *fm_py_tracker_series(PyObject *self, PyObject *arguments);
PyObject *fm_py_tracker_state(PyObject *self, PyObject *unused);
