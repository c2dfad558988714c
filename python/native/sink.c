/* The sink, for floodmark.telemetry_sink. Whatever waits for the disk lets go of the GIL. */
#include "telemetry.h"

#include "formats/sink_manifest.h"

static const char capsule_name[] = "floodmark.sink";

static int sink_of(PyObject *capsule, void *out)
{
    fm_sink *sink = *(fm_sink **)out = PyCapsule_GetPointer(capsule, capsule_name);
    return sink != NULL;
}

fm_sink *fm_py_sink(PyObject *sink)
{
    PyObject *capsule = PyObject_GetAttrString(sink, "_handle");
    fm_sink *found = capsule ? PyCapsule_GetPointer(capsule, capsule_name) : NULL;
    Py_XDECREF(capsule);
    return found;
}

static PyObject *outcome(int rc)
{
    return rc < 0 ? fm_py_raise(rc) : Py_NewRef(Py_None);
}

static void destroy(PyObject *capsule)
{
    fm_sink_free(PyCapsule_GetPointer(capsule, capsule_name));
}

static PyObject *sink_open(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    fm_sink_config c = fm_sink_defaults(NULL);
    long long n[10];
    int rollups;
    if (!PyArg_ParseTuple(arguments, "yLLLLLLpLLLL", &c.directory, &n[0], &n[1], &n[2], &n[3],
                          &n[4], &n[5], &rollups, &n[6], &n[7], &n[8], &n[9]))
        return NULL;
    c.flush_events = n[0];
    c.flush_ns = n[1];
    c.rollover_bytes = n[2];
    c.rollover_events = n[3];
    c.retention = (fm_retention){.max_files = n[4], .max_bytes = n[5]};
    c.write_rollups = rollups;
    c.rollup_window_ns = n[6];
    c.buffer_bytes = n[7] ? n[7] : c.buffer_bytes;
    c.backoff_ns = n[8];
    c.backoff_max_ns = n[9];
    fm_sink *sink = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    int rc = fm_sink_open(&sink, &c);
    PyEval_RestoreThread(thread);
    PyObject *capsule = rc < 0 ? fm_py_raise(rc) : PyCapsule_New(sink, capsule_name, destroy);
    if (!capsule)
        fm_sink_free(sink);
    return capsule;
}

static PyObject *sink_start(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    fm_sink *sink;
    PyObject *summary, *result = NULL;
    fm_telemetry_session session;
    fm_pool pool = {0};
    if (PyArg_ParseTuple(arguments, "O&O", sink_of, &sink, &summary) &&
        fm_py_session(&session, &pool, summary) == 0) {
        PyThreadState *thread = PyEval_SaveThread();
        int rc = fm_sink_start(sink, &session);
        PyEval_RestoreThread(thread);
        result = outcome(rc);
    }
    fm_pool_free(&pool);
    return result;
}

static PyObject *sink_session(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    fm_sink *sink;
    fm_telemetry_session session;
    if (!sink_of(capsule, (void *)&sink))
        return NULL;
    return fm_sink_session(&session, sink) ? fm_py_session_dict(&session) : Py_NewRef(Py_None);
}

static PyObject *sink_is_open(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    fm_sink *sink;
    fm_telemetry_session session;
    return sink_of(capsule, (void *)&sink) ? PyBool_FromLong(fm_sink_session(&session, sink))
                                           : NULL;
}

static PyObject *sink_append(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    fm_sink *sink;
    const char *id;
    PyObject *record, *result = NULL;
    fm_buf line = {0};
    if (PyArg_ParseTuple(arguments, "O&zO", sink_of, &sink, &id, &record) &&
        fm_py_json_dump(&line, record) == 0)
        result = outcome(fm_sink_append_line(sink, id, line.data));
    fm_buf_free(&line);
    return result;
}

static PyObject *sink_flush(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    fm_sink *sink;
    int force;
    if (!PyArg_ParseTuple(arguments, "O&p", sink_of, &sink, &force))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    int rc = force ? fm_sink_flush(sink) : fm_sink_flush_due(sink);
    PyEval_RestoreThread(thread);
    return outcome(rc);
}

static PyObject *sink_close(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    fm_sink *sink;
    const char *name;
    if (!PyArg_ParseTuple(arguments, "O&s", sink_of, &sink, &name))
        return NULL;
    fm_status status = FM_RUNNING;
    while (status < FM_INCOMPLETE && strcmp(fm_status_name(status), name) != 0)
        status++;
    PyThreadState *thread = PyEval_SaveThread();
    int rc = fm_sink_close(sink, status);
    PyEval_RestoreThread(thread);
    return outcome(rc);
}

static PyObject *sink_diagnose(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    fm_sink *sink;
    if (!sink_of(capsule, (void *)&sink))
        return NULL;
    fm_sink_diagnostics d;
    fm_sink_diagnose(&d, sink);
    const struct {
        const char *key;
        int64_t value;
    } counts[] = {
        {"rollover_count", d.rollover_count},
        {"pruned_segment_count", d.pruned_segment_count},
        {"pruned_bytes", d.pruned_bytes},
        {"final_retained_files", d.final_retained_files},
        {"final_retained_bytes", d.final_retained_bytes},
        {"buffered_records", d.buffered_events},
        {"buffered_bytes", d.buffered_bytes},
        {"dropped_records", d.dropped_events},
        {"dropped_bytes", d.dropped_bytes},
        {"flush_failures", d.failure_count},
        {"consecutive_flush_failures", d.consecutive_failures},
    };
    PyObject *dict = PyDict_New();
    for (size_t i = 0; dict && i < FM_COUNT(counts); i++)
        if (fm_py_put(dict, counts[i].key, fm_py_known(counts[i].value)) < 0)
            Py_CLEAR(dict);
    if (dict &&
        fm_py_put(dict, "last_flush_error", fm_py_text(*d.last_error ? d.last_error : NULL)) < 0)
        Py_CLEAR(dict);
    return dict;
}

static PyObject *sink_manifest(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *directory;
    if (!PyArg_ParseTuple(arguments, "y", &directory))
        return NULL;
    fm_sink_manifest manifest = {0};
    fm_buf text = {0};
    int rc = fm_sink_manifest_read(&manifest, directory);
    rc = rc < 0 ? rc : fm_sink_manifest_json(&text, &manifest);
    PyObject *result = rc == 0 ? fm_py_json_load(text.data) : outcome(rc == FM_ENOMEM ? rc : 0);
    fm_buf_free(&text);
    fm_sink_manifest_free(&manifest);
    return result;
}

static PyObject *sink_segments(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *directory;
    if (!PyArg_ParseTuple(arguments, "y", &directory))
        return NULL;
    fm_sink_manifest manifest = {0};
    int rc = fm_sink_manifest_match(&manifest, directory);
    PyObject *names = rc == FM_ENOMEM ? fm_py_raise(rc) : PyList_New(0);
    FM_EACH (segment, &manifest.segments)
        if (names && fm_py_push(names, fm_py_text(segment->filename)) < 0)
            Py_CLEAR(names);
    fm_sink_manifest_free(&manifest);
    return names;
}

int fm_py_add_sink(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"sink_open", sink_open, METH_VARARGS, NULL},
        {"sink_start", sink_start, METH_VARARGS, NULL},
        {"sink_session", sink_session, METH_O, NULL},
        {"sink_is_open", sink_is_open, METH_O, NULL},
        {"sink_append", sink_append, METH_VARARGS, NULL},
        {"sink_flush", sink_flush, METH_VARARGS, NULL},
        {"sink_close", sink_close, METH_VARARGS, NULL},
        {"sink_diagnose", sink_diagnose, METH_O, NULL},
        {"sink_manifest", sink_manifest, METH_VARARGS, NULL},
        {"sink_segments", sink_segments, METH_VARARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
