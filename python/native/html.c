/* The HTML report of a file, for OOM bundles. */
#include "module.h"

#include <string.h>

#include "api/report.h"
#include "render/html.h"

static uint32_t find_space(const fm_session *session, const char *name)
{
    for (uint32_t i = 0; i < session->spaces.count; i++)
        if (strcmp(session->spaces.items[i].name, name) == 0)
            return i;
    return FM_NONE;
}

/* Returns -1 with an exception set. */
static int add_holder(fm_session *session, uint32_t space, PyObject *row)
{
    fm_holder holder = {space, FM_NONE, FM_NONE, .time = session->duration, .items = FM_UNKNOWN};
    long long bytes;
    if (!PyArg_ParseTuple(row, "yyL", &holder.name, &holder.description, &bytes))
        return -1;
    holder.bytes = bytes;
    int rc = fm_pool_keep(&holder.name, &session->pool, holder.name);
    rc = rc < 0 ? rc : fm_pool_keep(&holder.description, &session->pool, holder.description);
    rc = rc < 0 ? rc : FM_PUSH(&session->holders, holder);
    if (rc < 0)
        fm_py_raise(rc);
    return rc < 0 ? -1 : 0;
}

static PyObject *render(const fm_report *report)
{
    fm_buf page = {0};
    PyThreadState *state = PyEval_SaveThread();
    fm_render_html(&page, (fm_html_run){&report->job, &report->findings});
    PyEval_RestoreThread(state);
    int rc = fm_buf_status(&page);
    PyObject *result =
        rc < 0 ? fm_py_raise(rc) : PyBytes_FromStringAndSize(page.data, (Py_ssize_t)page.size);
    fm_buf_free(&page);
    return result;
}

static PyObject *html_page(PyObject *module, PyObject *arguments)
{
    (void)module;
    const char *path, *space;
    PyObject *holders;
    if (!PyArg_ParseTuple(arguments, "ysO!", &path, &space, &PyList_Type, &holders))
        return NULL;
    fm_report *report;
    fm_read_options from = {.size = sizeof from, .paths = &path, .path_count = 1};
    PyThreadState *state = PyEval_SaveThread();
    int rc = fm_report_open(&report, &from);
    PyEval_RestoreThread(state);
    if (rc < 0)
        return fm_py_raise(rc);

    /* A page that is short of room keeps the last holders, so the first of the list go in last. */
    fm_session *session = report->job.sessions.items[0];
    uint32_t index = find_space(session, space);
    for (Py_ssize_t i = PyList_Size(holders); i-- > 0 && index != FM_NONE && rc == 0;)
        rc = add_holder(session, index, PyList_GetItem(holders, i));
    PyObject *page = rc < 0 ? NULL : render(report);
    fm_report_free(report);
    return page;
}

int fm_py_add_html(PyObject *module)
{
    static PyMethodDef functions[] = {{"html_page", html_page, METH_VARARGS, NULL}, {0}};
    return PyModule_AddFunctions(module, functions);
}
