#include "module.h"

#include "floodmark.h"

/* Each returns 0, or -1 with an exception set. */
static int (*const parts[])(PyObject *module) = {
    fm_py_add_torch,   fm_py_add_sampler,  fm_py_add_phase,   fm_py_add_telemetry,
    fm_py_add_sink,    fm_py_add_analyzer, fm_py_add_tracker, fm_py_add_oom,
    fm_py_add_html,    fm_py_add_plot,     fm_py_add_watch,   fm_py_add_gmprof,
    fm_py_add_outline, fm_py_add_peaks,    fm_py_add_replay,  NULL,
};

PyObject *fm_py_raise(int rc)
{
    PyObject *type = rc == FM_ENOMEM                        ? PyExc_MemoryError
                     : rc == FM_EINVALID || rc == FM_EINPUT ? PyExc_ValueError
                     : rc == FM_EABSENT                     ? PyExc_RuntimeError
                                                            : PyExc_OSError;
    PyErr_SetString(type, fm_error_message());
    return NULL;
}

PyObject *fm_py_known(int64_t value)
{
    return fm_known(value) ? PyLong_FromLongLong(value) : Py_NewRef(Py_None);
}

int fm_py_to_size(PyObject *value, void *out)
{
    long long size = value == Py_None ? FM_UNKNOWN : PyLong_AsLongLong(value);
    *(int64_t *)out = size >= 0 && size <= FM_BYTES_MAX ? size : FM_UNKNOWN;
    return size != -1 || !PyErr_Occurred();
}

PyObject *fm_py_text(const char *text)
{
    return text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace")
                : Py_NewRef(Py_None);
}

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "floodmark._native",
                                 .m_size = -1};

PyMODINIT_FUNC PyInit__native(void)
{
    PyObject *module = PyModule_Create(&definition);
    int rc = module ? PyModule_AddStringConstant(module, "VERSION", FM_VERSION) : -1;
    for (size_t i = 0; parts[i] && rc == 0; i++)
        rc = parts[i](module);
    if (rc < 0)
        Py_CLEAR(module);
    return module;
}
