/* A file's main figures and findings, for `analyze`. See _native.pyi. */
#include "telemetry.h"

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

static PyObject *outline_of(const fm_session *session, const fm_space *space)
{
    fm_level main_level = fm_space_main_level(space);
    const fm_gauge *gauge =
        &space->levels[space->levels[FM_ALLOCATED].peak > 0 ? FM_ALLOCATED : main_level];
    const fm_point *points = gauge->series.points.items;
    size_t count = gauge->series.points.count;
    long long rises = 0, falls = 0;
    double area = 0, span = 0;
    for (size_t i = 0; i < count; i++) {
        if (!fm_known(points[i].last))
            continue;
        double held =
            (double)((i + 1 < count ? points[i + 1].time : session->duration) - points[i].time);
        area += held * (double)points[i].last;
        span += held;
        if (i && fm_known(points[i - 1].last)) {
            rises += points[i].last > points[i - 1].last;
            falls += points[i].last < points[i - 1].last;
        }
    }
    return Py_BuildValue("NNNdLLNN", fm_py_known(session->first_rank), fm_py_known(gauge->peak),
                         fm_py_known(span > 0 ? (int64_t)(area / span) : FM_UNKNOWN),
                         (double)FM_MAX(session->duration, 0) / FM_SECOND, rises, falls,
                         steps_of(&gauge->series, session->duration),
                         steps_of(&space->levels[main_level].series, session->duration));
}

static PyObject *outline(PyObject *module, PyObject *arguments)
{
    (void)module;
    const char *path;
    fm_load_options options = {.paths = &path, .path_count = 1, .every_reading = true};
    if (!PyArg_ParseTuple(arguments, "yz", &path, &options.session))
        return NULL;
    fm_job job = {0};
    int rc = fm_load(&job, &options);
    PyObject *list = rc < 0 ? fm_py_raise(rc) : PyList_New(0);
    FM_EACH (session, &job.sessions)
        FM_EACH (space, &(*session)->spaces)
            if (list && fm_py_push(list, outline_of(*session, space)) < 0)
                Py_CLEAR(list);
    PyObject *result = list ? Py_BuildValue("NN", list, fm_py_findings(&job)) : NULL;
    fm_job_free(&job);
    return result;
}

int fm_py_add_outline(PyObject *module)
{
    static PyMethodDef methods[] = {{"outline", outline, METH_VARARGS, NULL}, {0}};
    return PyModule_AddFunctions(module, methods);
}
