/* Telemetry between Python and C. Each needs the GIL, and sets an exception when it fails. */
#pragma once

#include "module.h"

#include "formats/json_reader.h"
#include "record/sink.h"

/* Appends any object as one line of JSON with sorted keys. NumPy values become numbers and lists,
 * NaN and the infinities null, and what JSON cannot hold its str(). Returns 0 or -1. */
int fm_py_json_dump(fm_buf *out, PyObject *value);

/* The object that JSON text stands for. NULL text gives an empty dict. */
PyObject *fm_py_json_load(const char *text);

/* The same for a parsed value. */
PyObject *fm_py_json_object(const fm_json_value *value);

/* Dumps the object into `text` and parses that. Returns 0 or -1. */
int fm_py_json_parse(fm_json_document *out, fm_buf *text, PyObject *value);

/* The event as a dict in export order, just as fm_telemetry_json() would write it. */
PyObject *fm_py_event_dict(const fm_telemetry_event *event);

/* Reads a record (a dict, legacy or schema 2 to 4). Its strings go into `pool`. Returns 0 or -1. */
int fm_py_event(fm_telemetry_event *out, fm_pool *pool, PyObject *record);

/* Reads a floodmark.session.SessionSummary. Its strings go into `pool`. Returns 0 or -1. */
int fm_py_session(fm_telemetry_session *out, fm_pool *pool, PyObject *summary);

/* The summary as a dict. */
PyObject *fm_py_session_dict(const fm_telemetry_session *session);

/* Sets `dict[key]` and releases `value`, which may be the NULL of a failed call. Returns 0 or -1.
 */
int fm_py_put(PyObject *dict, const char *key, PyObject *value);
/* The same for the end of a list. */
int fm_py_push(PyObject *list, PyObject *value);

/* The C sink behind a floodmark.telemetry_sink.AppendOnlyTelemetrySink, or NULL. It lasts as long
 * as that object, so keep a reference. Python code starts and closes the object's sessions; a C
 * thread passes this pointer to fm_sink_append(). */
fm_sink *fm_py_sink(PyObject *sink);
