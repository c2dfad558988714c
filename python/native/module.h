/* The extension floodmark._native. Each of its files adds its own functions and types. */
#pragma once

#include <Python.h>

#include "base/units.h"

/* Raises the exception for a negative fm_error, with its message. Returns NULL. */
PyObject *fm_py_raise(int rc);

/* An int, or None for FM_UNKNOWN. */
PyObject *fm_py_known(int64_t value);

/* A converter for "O&" to an int64_t: None, and what no size can be, are unknown. */
int fm_py_to_size(PyObject *value, void *out);

/* A str, or None for NULL. Bytes that are not UTF-8 are replaced. */
PyObject *fm_py_text(const char *text);

int fm_py_add_torch(PyObject *module);
int fm_py_add_sampler(PyObject *module);
int fm_py_add_replay(PyObject *module);
int fm_py_add_peaks(PyObject *module);
int fm_py_add_phase(PyObject *module);

/* Tells `floodmark run` of a phase. Returns a token for the exit, which is None without a probe. */
PyObject *fm_py_phase_enter(PyObject *name);
void fm_py_phase_exit(PyObject *token);
int fm_py_add_telemetry(PyObject *module);
int fm_py_add_sink(PyObject *module);
int fm_py_add_analyzer(PyObject *module);
int fm_py_add_tracker(PyObject *module);
int fm_py_add_oom(PyObject *module);
int fm_py_add_html(PyObject *module);
int fm_py_add_plot(PyObject *module);
int fm_py_add_watch(PyObject *module);
int fm_py_add_gmprof(PyObject *module);
int fm_py_add_outline(PyObject *module);

/* Analyses a job, and lists each finding's kind, severity, message, advice and penalty. */
struct fm_job;
PyObject *fm_py_findings(const struct fm_job *job);
