/* The figures of `analyze` and `diagnose`. See _native.pyi. */
#include "telemetry.h"

#include <math.h>

#include "analyzer/outline.h"
#include "formats/load.h"

enum {
    STEPS = 1000
};

static PyObject *steps_of(const fm_series *series, int64_t duration)
{
    static fm_point buckets[STEPS];
    const fm_point *points = series->points.items;
    size_t count = series->points.count;
    if (count > STEPS) {
        fm_series_resample(buckets, STEPS, series, 0, duration);
        points = buckets;
        count = STEPS;
    }
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < count; i++)
        if (fm_py_push(list, Py_BuildValue("dN", (double)points[i].time / FM_SECOND,
                                           fm_py_known(points[i].high))) < 0)
            Py_CLEAR(list);
    return list;
}

static PyObject *spaces_of(const fm_job *job)
{
    fm_outlines outlines = {0};
    int rc = fm_outlines_of(&outlines, job);
    PyObject *list = rc < 0 ? fm_py_raise(rc) : PyList_New(0);
    FM_EACH (it, &outlines) {
        int64_t duration = it->session->duration;
        if (list &&
            fm_py_push(list,
                       Py_BuildValue("NNNdLLNN", fm_py_known(it->session->first_rank),
                                     fm_py_known(it->held->peak), fm_py_known(it->mean),
                                     (double)FM_MAX(duration, 0) / FM_SECOND, (long long)it->rises,
                                     (long long)it->falls, steps_of(&it->held->series, duration),
                                     steps_of(&it->used->series, duration))) < 0)
            Py_CLEAR(list);
    }
    FM_RELEASE(&outlines);
    return list;
}

static PyObject *outline(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *path;
    fm_load_options options = {.paths = &path, .path_count = 1, .every_reading = true};
    if (!PyArg_ParseTuple(arguments, "yz", &path, &options.session))
        return NULL;
    fm_job job = {0};
    int rc = fm_load(&job, &options);
    PyObject *list = rc < 0 ? fm_py_raise(rc) : spaces_of(&job);
    PyObject *result = list ? Py_BuildValue("NN", list, fm_py_findings(&job)) : NULL;
    fm_job_free(&job);
    return result;
}

static PyObject *json_keys(PyObject *Py_UNUSED(module), PyObject *argument)
{
    const char *path = PyBytes_AsString(argument);
    if (!path)
        return NULL;
    fm_json_document document = {0};
    fm_buf text = {0};
    int rc = fm_json_read_file(&document, &text, path);
    PyObject *list = rc < 0 ? fm_py_raise(rc) : PyList_New(0);
    if (list && fm_json_has(document.values.items, FM_JSON_OBJECT)) {
        FM_JSON_EACH(key, document.values.items)
        {
            if (list && fm_py_push(list, fm_py_json_object(key)) < 0)
                Py_CLEAR(list);
        }
    }
    fm_json_document_free(&document);
    fm_buf_free(&text);
    return list;
}

static PyObject *share(double value)
{
    return isnan(value) ? Py_NewRef(Py_None) : PyFloat_FromDouble(value);
}

static PyObject *risks(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    fm_risk_figures it;
    int fragmented;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&O&O&O&p", fm_py_to_size, &it.allocated, fm_py_to_size,
                          &it.reserved, fm_py_to_size, &it.total, fm_py_to_size, &it.peak,
                          fm_py_to_size, &it.stranded, fm_py_to_size, &it.pool, fm_py_to_size,
                          &it.ooms, &fragmented))
        return NULL;
    it.fragmented = fragmented;
    fm_risks found = fm_risks_of(&it);
    return Py_BuildValue("NNN(NNN)", fm_py_known(found.gap), share(found.utilization),
                         share(found.fragmentation), PyBool_FromLong(found.out_of_memory),
                         PyBool_FromLong(found.nearly_full), PyBool_FromLong(found.fragmented));
}

static PyObject *risk_limits(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return Py_BuildValue("dd", FM_RISK_FULL, FM_RISK_FRAGMENTED);
}

int fm_py_add_outline(PyObject *module)
{
    static PyMethodDef methods[] = {
        {"outline", outline, METH_VARARGS, NULL},
        {"json_keys", json_keys, METH_O, NULL},
        {"risks", risks, METH_VARARGS, NULL},
        {"risk_limits", risk_limits, METH_NOARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, methods);
}
