/* Reading gmprof's files, for its command. See _native.pyi. */
#include "telemetry.h"

#include "render/gmprof.h"

typedef PyObject *reader(fm_gmprof *file);

static PyObject *report_of(fm_gmprof *file)
{
    fm_buf text = {0};
    int rc = fm_render_gmprof(&text, file);
    PyObject *result = rc < 0 ? fm_py_raise(rc) : fm_py_text(text.data);
    fm_buf_free(&text);
    return result;
}

static PyObject *series_of(fm_gmprof *file)
{
    PyObject *rows = PyList_New(0);
    fm_gmprof_row row;
    int rc = 0;
    while (rows && (rc = fm_gmprof_next(&row, file)) > 0)
        if (fm_py_push(rows, Py_BuildValue("ddN", (double)row.time / FM_SECOND, row.mib,
                                           PyBool_FromLong(row.starts_run))) < 0)
            Py_CLEAR(rows);
    if (rc < 0) {
        Py_XDECREF(rows);
        return fm_py_raise(rc);
    }
    return Py_BuildValue("NNN", rows, fm_py_text(file->command), fm_py_text(file->device.text));
}

static PyObject *with_warnings(PyObject *path, reader *read_file)
{
    const char *name = PyBytes_AsString(path);
    if (!name)
        return NULL;
    fm_gmprof file = {0};
    int rc = fm_input_open(&file.input, name);
    if (rc < 0)
        return fm_py_raise(rc);
    PyObject *content = read_file(&file), *warnings = content ? PyList_New(0) : NULL;
    fm_job job = {0};
    fm_input_warn(&job, file.input);
    FM_EACH (warning, &job.warnings)
        if (warnings && fm_py_push(warnings, fm_py_text(*warning)) < 0)
            Py_CLEAR(warnings);
    fm_job_free(&job);
    fm_input_free(file.input);
    return Py_BuildValue("NN", content, warnings);
}

static PyObject *report(PyObject *module, PyObject *path)
{
    (void)module;
    return with_warnings(path, report_of);
}

static PyObject *series(PyObject *module, PyObject *path)
{
    (void)module;
    return with_warnings(path, series_of);
}

int fm_py_add_gmprof(PyObject *module)
{
    static PyMethodDef methods[] = {
        {"gmprof_report", report, METH_O, NULL},
        {"gmprof_series", series, METH_O, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, methods);
}
