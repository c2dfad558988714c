/* A block's peak, for Python: a watch on a PyTorch device or on the resident set. */
#include "module.h"
#include "resident_watch.h"
#include "torch_totals.h"

#define TORCH "floodmark.torch_watch"
#define RESIDENT "floodmark.resident_watch"

static void free_watch(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, TORCH))
        fm_torch_watch_free(PyCapsule_GetPointer(capsule, TORCH));
    else
        fm_resident_watch_free(PyCapsule_GetPointer(capsule, RESIDENT));
}

static PyObject *open_watch(PyObject *module, PyObject *arguments)
{
    (void)module;
    int device;
    if (!PyArg_ParseTuple(arguments, "i", &device))
        return NULL;
    fm_torch_watch *torch = NULL;
    fm_high_mark *resident = NULL;
    int rc = device < 0 ? fm_resident_watch_open(&resident) : fm_torch_watch_open(&torch, device);
    if (rc < 0)
        return fm_py_raise(rc);
    PyObject *capsule = torch ? PyCapsule_New(torch, TORCH, free_watch)
                              : PyCapsule_New(resident, RESIDENT, free_watch);
    if (!capsule && resident)
        fm_resident_watch_free(resident);
    else if (!capsule)
        fm_torch_watch_free(torch);
    return capsule;
}

static PyObject *read_high(PyObject *module, PyObject *capsule)
{
    (void)module;
    bool torch = PyCapsule_IsValid(capsule, TORCH);
    void *watch = PyCapsule_GetPointer(capsule, torch ? TORCH : RESIDENT);
    if (!watch)
        return NULL;
    fm_totals high = torch ? fm_torch_watch_high(watch, false) : fm_resident_watch_high(watch);
    return Py_BuildValue("(NN)", fm_py_known(high.allocated), fm_py_known(high.reserved));
}

int fm_py_add_peaks(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"peak_watch", open_watch, METH_VARARGS, NULL},
        {"peak_high", read_high, METH_O, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
