/* Running or following another process, for the compatible commands. See _native.pyi. */
#include "telemetry.h"

#include <signal.h>
#include <unistd.h>

#include "analyzer/outline.h"
#include "api/gmprof.h"
#include "os/supervisor.h"

typedef struct watcher {
    PyObject *callback;
    bool forks;
    PyThreadState *resting; /* while the recorder works, and Python's other threads may */
    int64_t ooms;
    bool failed;
} watcher;

static PyObject *levels(const int64_t *sizes)
{
    return Py_BuildValue("NNNN", fm_py_known(sizes[FM_ALLOCATED]), fm_py_known(sizes[FM_RESERVED]),
                         fm_py_known(sizes[FM_USED]), fm_py_known(sizes[FM_EVERYONE]));
}

PyObject *fm_py_findings(const fm_job *job)
{
    fm_findings findings = {0};
    int rc = fm_analyze(&findings, job);
    PyObject *list = rc < 0 ? fm_py_raise(rc) : PyList_New(0);
    FM_EACH (found, &findings.list)
        if (list &&
            fm_py_push(list, Py_BuildValue("ssNNi", found->kind, fm_severity_name(found->severity),
                                           fm_py_text(found->message), fm_py_text(found->advice),
                                           fm_finding_penalty(found))) < 0)
            Py_CLEAR(list);
    fm_findings_free(&findings);
    return list;
}

static PyObject *call(watcher *self, const fm_watch_view *view)
{
    fm_session *session = view->session;
    fm_job job = {.sessions = {.items = &session, .count = 1}};
    bool news = view->last || view->ooms != self->ooms;
    self->ooms = view->ooms;
    return PyObject_CallFunction(
        self->callback, "iNNiNNNNNNLN", session->pid, PyBool_FromLong(view->last),
        PyBool_FromLong(view->alive), view->device, fm_py_text(view->product),
        PyBool_FromLong(view->whole_device), fm_py_known(view->limit), levels(view->now),
        levels(view->peak), fm_py_known(view->stranded), (long long)view->ooms,
        news ? fm_py_findings(&job) : Py_NewRef(Py_None));
}

static int see(void *context, const fm_watch_view *view)
{
    watcher *self = context;
    if (self->resting)
        PyEval_RestoreThread(self->resting);
    else if (self->forks)
        PyOS_AfterFork_Child();
    PyObject *result = self->failed ? NULL : call(self, view);
    if (!result && !self->failed) {
        PyObject *type, *value, *traceback;
        PyErr_Fetch(&type, &value, &traceback);
        PyErr_NormalizeException(&type, &value, &traceback);
        PyObject *text = value ? PyObject_Str(value) : NULL;
        const char *message = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
        fm_error_set(0, "%s", message ? message : "the watcher failed");
        PyErr_Clear();
        Py_XDECREF(text);
        Py_XDECREF(type);
        Py_XDECREF(value);
        Py_XDECREF(traceback);
        self->failed = true;
    }
    Py_XDECREF(result);
    self->resting = PyEval_SaveThread();
    return self->failed ? FM_ESYSTEM : 0;
}

/* The strings belong to the list of bytes. Free the array with PyMem_Free(). */
static char **argument_vector(PyObject *list)
{
    Py_ssize_t count = PyList_Size(list);
    char **argv = (char **)PyMem_Calloc((size_t)count + 1, sizeof *argv);
    if (!argv)
        return (char **)PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!(argv[i] = PyBytes_AsString(PyList_GetItem(list, i)))) {
            PyMem_Free((void *)argv);
            return NULL;
        }
    }
    return argv;
}

static PyObject *outcome(int rc, fm_result *result)
{
    /* As a shell would, for a command that cannot be run. */
    if (rc == FM_ENOTFOUND || rc == FM_ENOEXEC)
        return Py_BuildValue("iON", rc == FM_ENOTFOUND ? 127 : 126, Py_None,
                             fm_py_text(fm_error_message()));
    if (rc < 0)
        return fm_py_raise(rc);
    PyObject *tuple =
        Py_BuildValue("NNN", fm_py_known(fm_result_exit_code(result)),
                      fm_py_known(fm_result_signal(result)), fm_py_text(fm_result_problem(result)));
    fm_result_free(result);
    return tuple;
}

static PyObject *watch(PyObject *module, PyObject *arguments)
{
    (void)module;
    watcher self = {0};
    fm_watch_options options = {.record = FM_OPTIONS(fm_record_options), .see = see, .self = &self};
    PyObject *command, *sink;
    int children;
    if (!PyArg_ParseTuple(arguments, "O!iipddO", &PyList_Type, &command, &options.pid,
                          &options.device, &children, &options.record.interval,
                          &options.record.duration, &sink))
        return NULL;
    char **argv = argument_vector(command);
    if (!argv)
        return NULL;
    self.callback = sink;
    self.forks = argv[0] != NULL;
    options.root_only = !children;
    options.argv = self.forks ? argv : NULL;
    options.record.flags = self.forks ? FM_RECORD_HAND_OVER : FM_RECORD_NO_PROBE;
    if (self.forks)
        PyOS_BeforeFork();
    fm_result *result;
    int rc = PyBytes_Check(sink) ? fm_gmprof_run(&result, &options, PyBytes_AsString(sink))
                                 : fm_watch(&result, &options);
    if (self.resting)
        PyEval_RestoreThread(self.resting);
    if (self.forks)
        PyOS_AfterFork_Parent();
    PyMem_Free((void *)argv);
    return outcome(rc, result);
}

static PyObject *die_of(PyObject *module, PyObject *arguments)
{
    (void)module;
    int number;
    return PyArg_ParseTuple(arguments, "i", &number) ? PyLong_FromLong(fm_supervisor_die_of(number))
                                                     : NULL;
}

int fm_py_add_watch(PyObject *module)
{
    static PyMethodDef methods[] = {
        {"watch", watch, METH_VARARGS, NULL},
        {"die_of", die_of, METH_VARARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, methods);
}
