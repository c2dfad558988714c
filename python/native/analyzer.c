/* The analyses of floodmark.analyzer. Each returns JSON text, for floodmark._analysis. */
#include "telemetry.h"

#include <math.h>

#include "analyze/stats.h"
#include "analyzer/analyses.h"
#include "formats/sink_manifest.h"

static PyObject *finish(fm_json *json, int rc)
{
    fm_buf *text = json->out;
    fm_json_object_end(json);
    int closed = fm_json_close(json);
    rc = rc < 0 ? rc : closed;
    PyObject *result =
        rc < 0 ? fm_py_raise(rc) : PyBytes_FromStringAndSize(text->data, (Py_ssize_t)text->size);
    fm_buf_free(text);
    return result;
}

static void begin(fm_json *json, fm_buf *text)
{
    fm_json_open(json, text, false);
    fm_json_object(json, NULL);
}

/* A converter for "O&", which takes None for unknown. */
static int to_real(PyObject *value, double *out)
{
    *out = value == Py_None ? NAN : PyFloat_AsDouble(value);
    if (isinf(*out))
        *out = NAN;
    return !PyErr_Occurred();
}

typedef struct wishes {
    fm_gap_rules gaps;
    fm_collective_rules collectives;
    int want_gaps, want_collectives, want_ranks;
} wishes;

static int to_wishes(PyObject *value, wishes *out)
{
    fm_gap_rules *g = &out->gaps;
    fm_collective_rules *c = &out->collectives;
    return PyArg_ParseTuple(value, "(ppp)(dddd)(ddddddddd)", &out->want_gaps,
                            &out->want_collectives, &out->want_ranks, &g->ratio, &g->zscore,
                            &g->r_squared, &g->fragmentation, &c->least_samples, &c->least_bytes,
                            &c->least_ratio, &c->zscore, &c->marker_window, &c->padding,
                            &c->synchrony_window, &c->least_synchrony, &c->least_confidence);
}

/* Needs no GIL. */
static int examine(fm_json *json, fm_digest *digest, const wishes *wanted)
{
    FM_TRY(fm_digest_finish(digest));
    fm_json_integer(json, "ranks", (int64_t)digest->rank_count);
    if (wanted->want_gaps)
        FM_TRY(fm_analyzer_gaps(json, "gaps", digest, &wanted->gaps));
    if (wanted->want_collectives)
        FM_TRY(fm_analyzer_collectives(json, "collectives", digest, &wanted->collectives));
    return wanted->want_ranks ? fm_analyzer_first_cause(json, "first_cause", digest) : 0;
}

static int add_row(fm_digest *digest, fm_json_document *document, fm_buf *text, PyObject *row)
{
    fm_telemetry_event e = fm_telemetry_event_blank();
    long long time, rank, world_size, device;
    PyObject *metadata;
    if (!PyArg_ParseTuple(row, "zLszzLLLO&O&O&O&zO:event", &e.session_id, &time, &e.event_type,
                          &e.host, &e.job_id, &rank, &world_size, &device, fm_py_to_size,
                          &e.allocated, fm_py_to_size, &e.reserved, fm_py_to_size, &e.used,
                          fm_py_to_size, &e.total, &e.context, &metadata))
        return -1;
    e.timestamp_ns = time;
    e.rank = rank;
    e.world_size = world_size;
    e.device_id = device;
    int some = PyObject_IsTrue(metadata);
    if (some < 0 || (some && fm_py_json_parse(document, text, metadata) < 0))
        return -1;
    int rc = fm_digest_add(digest, &e, some ? document->values.items : NULL);
    if (rc < 0)
        fm_py_raise(rc);
    return rc;
}

static int add_rows(fm_digest *digest, PyObject *rows)
{
    fm_json_document document = {0};
    fm_buf text = {0};
    PyObject *iterator = PyObject_GetIter(rows), *row;
    for (int rc = 0; iterator && rc == 0 && (row = PyIter_Next(iterator));) {
        rc = add_row(digest, &document, &text, row);
        Py_DECREF(row);
    }
    Py_XDECREF(iterator);
    fm_json_document_free(&document);
    fm_buf_free(&text);
    return PyErr_Occurred() ? -1 : 0;
}

static PyObject *analyze_events(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *rows, *result = NULL;
    wishes wanted;
    fm_digest digest = {0};
    if (PyArg_ParseTuple(arguments, "OO&", &rows, to_wishes, &wanted) &&
        add_rows(&digest, rows) == 0) {
        fm_buf text = {0};
        fm_json json;
        begin(&json, &text);
        PyThreadState *thread = PyEval_SaveThread();
        int rc = examine(&json, &digest, &wanted);
        PyEval_RestoreThread(thread);
        result = finish(&json, rc);
    }
    fm_digest_free(&digest);
    return result;
}

typedef struct reading {
    fm_digest digest;
    fm_telemetry_catalog catalog;
    const char *session_id; /* the one that is wanted, or NULL */
} reading;

static int visit(void *context, const fm_telemetry_row *row)
{
    reading *r = context;
    if (r->session_id && strcmp(r->session_id, row->event.session_id) != 0)
        return 0;
    return fm_digest_add(&r->digest, &row->event, row->metadata);
}

static int examine_files(fm_json *json, reading *r, const wishes *wanted)
{
    const fm_telemetry_entry *usual = fm_telemetry_catalog_default(&r->catalog);
    const char *chosen = r->session_id ? r->session_id : usual ? usual->summary.session_id : NULL;
    fm_json_text(json, "selected", chosen);
    fm_json_array(json, "sessions");
    FM_EACH (entry, &r->catalog.entries)
        fm_telemetry_session_write(json, NULL, &entry->summary);
    fm_json_array_end(json);
    fm_json_array(json, "warnings");
    FM_EACH (warning, &r->catalog.remarks.warnings)
        fm_json_text(json, NULL, *warning);
    fm_json_array_end(json);
    const fm_telemetry_stated *stated = &r->catalog.stated;
    fm_json_array(json, "stated");
    fm_json_real(json, NULL, stated->peak_mb);
    fm_json_real(json, NULL, stated->mean_mb);
    fm_json_real(json, NULL, stated->seconds);
    fm_json_known(json, NULL, stated->has_alerts ? stated->alerts : FM_UNKNOWN);
    fm_json_array_end(json);
    FM_TRY(fm_digest_select(&r->digest, chosen, !r->session_id));
    return examine(json, &r->digest, wanted);
}

static PyObject *analyze_files(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *paths;
    wishes wanted;
    reading r = {0};
    if (!PyArg_ParseTuple(arguments, "O!zO&", &PyTuple_Type, &paths, &r.session_id, to_wishes,
                          &wanted))
        return NULL;
    fm_telemetry_visitor visitor = {visit, &r, .skip_metadata = true};
    int rc = 0;
    for (Py_ssize_t i = 0; i < PyTuple_Size(paths) && rc == 0; i++) {
        const char *path = PyBytes_AsString(PyTuple_GetItem(paths, i));
        if (!path)
            break;
        PyThreadState *thread = PyEval_SaveThread();
        rc = fm_telemetry_stream(&r.catalog, path, &visitor);
        PyEval_RestoreThread(thread);
    }
    PyObject *result = NULL;
    if (rc == FM_EABSENT && PyTuple_Size(paths) == 1) {
        result = Py_NewRef(Py_None);
    } else if (!PyErr_Occurred()) {
        fm_buf text = {0};
        fm_json json;
        begin(&json, &text);
        rc = rc == FM_EABSENT ? FM_EINPUT : rc;
        result = finish(&json, rc < 0 ? rc : examine_files(&json, &r, &wanted));
    }
    fm_digest_free(&r.digest);
    fm_telemetry_catalog_free(&r.catalog);
    return result;
}

static int read_calls(fm_call *calls, const char **names, PyObject *rows, PyObject *functions)
{
    for (Py_ssize_t i = 0; i < PyTuple_Size(functions); i++)
        if (!(names[i] = PyBytes_AsString(PyTuple_GetItem(functions, i))))
            return -1;
    for (Py_ssize_t i = 0; i < PyTuple_Size(rows); i++) {
        fm_call *c = &calls[i];
        if (!PyArg_ParseTuple(PyTuple_GetItem(rows, i), "IddO&O&O&O&O&:result", &c->function,
                              &c->seconds, &c->start, to_real, &c->before, to_real, &c->after,
                              to_real, &c->peak, to_real, &c->reserved, to_real, &c->allocated))
            return -1;
        if (c->function >= PyTuple_Size(functions) || !isfinite(c->seconds + c->start)) {
            fm_py_raise(fm_fail(FM_EINVALID, "a result lacks its function or a finite time"));
            return -1;
        }
    }
    return 0;
}

static bool is_share(double value)
{
    return value >= 0 && value <= 1;
}

static PyObject *analyze_calls(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *rows, *functions, *result = NULL;
    fm_call_rules r;
    if (!PyArg_ParseTuple(arguments, "O!O!(dddddd)", &PyTuple_Type, &rows, &PyTuple_Type,
                          &functions, &r.leak_ratio, &r.fragmentation, &r.inefficiency,
                          &r.slow_percentile, &r.memory_percentile, &r.least_calls))
        return NULL;
    if (!is_share(r.slow_percentile) || !is_share(r.memory_percentile))
        return fm_py_raise(fm_fail(FM_EINVALID, "a percentile threshold must be from 0 to 1"));
    size_t count = (size_t)PyTuple_Size(rows), named = (size_t)PyTuple_Size(functions);
    fm_call *calls = calloc(count + 1, sizeof *calls);
    const char **names = calloc(named + 1, sizeof *names);
    if (!calls || !names) {
        PyErr_NoMemory();
    } else if (read_calls(calls, names, rows, functions) == 0) {
        fm_buf text = {0};
        fm_json json;
        begin(&json, &text);
        result = finish(&json, fm_analyzer_calls(&json, calls, count, names, named, &r));
    }
    free(calls);
    free(names);
    return result;
}

/* Each of these takes arrays of doubles as bytes, whose data Python aligns. */
static PyObject *analyze_levels(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const double *levels;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "y#", &levels, &size))
        return NULL;
    fm_buf text = {0};
    fm_json json;
    begin(&json, &text);
    return finish(&json, fm_analyzer_levels(&json, levels, (size_t)size / sizeof *levels));
}

static PyObject *correlation(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const double *x, *y;
    Py_ssize_t x_size, y_size;
    if (!PyArg_ParseTuple(arguments, "y#y#", &x, &x_size, &y, &y_size))
        return NULL;
    double r = fm_stats_fit(x, y, (size_t)FM_MIN(x_size, y_size) / sizeof *x).r;
    return isnan(r) ? Py_NewRef(Py_None) : PyFloat_FromDouble(r);
}

int fm_py_add_analyzer(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"analyze_events", analyze_events, METH_VARARGS, NULL},
        {"analyze_files", analyze_files, METH_VARARGS, NULL},
        {"analyze_calls", analyze_calls, METH_VARARGS, NULL},
        {"analyze_levels", analyze_levels, METH_VARARGS, NULL},
        {"correlation", correlation, METH_VARARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
