/* torch_totals.h, for Python. */
#include "module.h"
#include "torch_totals.h"

static PyObject *pair(fm_totals totals)
{
    return Py_BuildValue("(NN)", fm_py_known(totals.allocated), fm_py_known(totals.reserved));
}

static PyObject *attach(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    return fm_py_text(fm_torch_attach() < 0 ? fm_error_message() : NULL);
}

static PyObject *totals(PyObject *module, PyObject *arguments)
{
    (void)module;
    int device;
    return PyArg_ParseTuple(arguments, "i", &device) ? pair(fm_torch_totals(device)) : NULL;
}

static PyObject *mark(PyObject *module, PyObject *arguments)
{
    (void)module;
    int device;
    if (!PyArg_ParseTuple(arguments, "i", &device))
        return NULL;
    return PyLong_FromUnsignedLongLong(fm_torch_mark(device));
}

static PyObject *correct(PyObject *module, PyObject *arguments)
{
    (void)module;
    int device;
    unsigned long long at;
    long long allocated, reserved;
    if (!PyArg_ParseTuple(arguments, "iKLL", &device, &at, &allocated, &reserved))
        return NULL;
    fm_torch_correct(device, at, (fm_totals){allocated, reserved});
    Py_RETURN_NONE;
}

int fm_py_add_torch(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"torch_attach", attach, METH_NOARGS, NULL},
        {"torch_totals", totals, METH_VARARGS, NULL},
        {"torch_mark", mark, METH_VARARGS, NULL},
        {"torch_correct", correct, METH_VARARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
