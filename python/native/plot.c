/* The numbers behind the plots, cut down to what a picture can show. */
#include "module.h"

#include "formats/csv.h"
#include "model/series.h"

/* Returns -1 with an exception set. */
static int add_reading(fm_series *series, size_t limit, PyObject *row)
{
    long long time;
    PyObject *size;
    if (!PyArg_ParseTuple(row, "LO", &time, &size))
        return -1;
    double bytes = size == Py_None ? FM_UNKNOWN : PyFloat_AsDouble(size);
    if (PyErr_Occurred())
        return -1;
    int64_t value = bytes >= 0 && bytes <= (double)FM_BYTES_MAX ? (int64_t)bytes : FM_UNKNOWN;
    int64_t when = FM_MIN(FM_MAX(time, 0), INT64_MAX / 4);
    int rc = fm_series_add(series, limit, when, value, value);
    if (rc < 0)
        fm_py_raise(rc);
    return rc < 0 ? -1 : 0;
}

static PyObject *plot_thin(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *rows;
    Py_ssize_t limit;
    if (!PyArg_ParseTuple(arguments, "O!n", &PyList_Type, &rows, &limit))
        return NULL;
    fm_series series = {0};
    int rc = 0;
    for (Py_ssize_t i = 0; i < PyList_Size(rows) && rc == 0; i++)
        rc = add_reading(&series, (size_t)limit, PyList_GetItem(rows, i));
    PyObject *list = rc < 0 ? NULL : PyList_New((Py_ssize_t)series.points.count);
    for (size_t i = 0; list && i < series.points.count; i++) {
        const fm_point *point = &series.points.items[i];
        PyObject *item = Py_BuildValue("(LNNN)", (long long)point->time, fm_py_known(point->low),
                                       fm_py_known(point->high), fm_py_known(point->last));
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) < 0)
            Py_CLEAR(list);
    }
    fm_series_free(&series);
    return list;
}

static PyObject *csv_guarded(PyObject *module, PyObject *text)
{
    (void)module;
    const char *bytes = PyBytes_AsString(text);
    return bytes ? PyBool_FromLong(fm_csv_guarded(bytes)) : NULL;
}

int fm_py_add_plot(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"plot_thin", plot_thin, METH_VARARGS, NULL},
        {"csv_guarded", csv_guarded, METH_O, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
