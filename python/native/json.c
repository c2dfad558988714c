/* Python objects as JSON, and back. Dumping never refuses a value: a tracker must not lose its
 * file to one odd attribute. */
#include "telemetry.h"

#include <math.h>

enum {
    DUMP_DEPTH = FM_JSON_DEPTH_MAX / 2,
    ARRAY_ITEMS = 4096, /* a larger array or tensor is described, not copied */
};

typedef struct dumper {
    fm_buf *out;
    PyObject *open[DUMP_DEPTH]; /* the containers being written, to catch cycles */
    int depth;
} dumper;

static int dump(dumper *d, PyObject *value);

int fm_py_put(PyObject *dict, const char *key, PyObject *value)
{
    int rc = value ? PyDict_SetItemString(dict, key, value) : -1;
    Py_XDECREF(value);
    return rc;
}

int fm_py_push(PyObject *list, PyObject *value)
{
    int rc = value ? PyList_Append(list, value) : -1;
    Py_XDECREF(value);
    return rc;
}

/* Clears an ordinary exception. False for one such as KeyboardInterrupt, which stays set. */
static bool forgive(void)
{
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception))
        return false;
    PyErr_Clear();
    return true;
}

static int dump_text(fm_buf *out, PyObject *text)
{
    Py_ssize_t size;
    const char *bytes = PyUnicode_AsUTF8AndSize(text, &size);
    PyObject *mended = NULL;
    if (!bytes && forgive() && (mended = PyUnicode_AsEncodedString(text, "utf-8", "replace"))) {
        bytes = PyBytes_AsString(mended);
        size = PyBytes_Size(mended);
    }
    if (bytes)
        fm_json_quote(out, bytes, (size_t)size);
    Py_XDECREF(mended);
    return bytes ? 0 : -1;
}

static PyObject *text_of(PyObject *value)
{
    if (PyUnicode_Check(value))
        return PyUnicode_Substring(value, 0, PY_SSIZE_T_MAX);
    PyObject *text = PyObject_Str(value);
    return text || !forgive() ? text : PyUnicode_FromString("<unprintable>");
}

static int dump_described(fm_buf *out, PyObject *value)
{
    PyObject *text = text_of(value);
    int rc = text ? dump_text(out, text) : -1;
    Py_XDECREF(text);
    return rc;
}

static int dump_number(fm_buf *out, PyObject *value)
{
    if (PyLong_Check(value)) {
        int overflow;
        long long whole = PyLong_AsLongLongAndOverflow(value, &overflow);
        if (!overflow) {
            fm_buf_printf(out, "%lld", whole);
            return 0;
        }
        PyObject *digits = PyNumber_ToBase(value, 10);
        const char *text = digits ? PyUnicode_AsUTF8AndSize(digits, NULL) : NULL;
        fm_buf_text(out, text ? text : "null");
        Py_XDECREF(digits);
        return text || forgive() ? 0 : -1;
    }
    double real = PyFloat_AsDouble(value);
    char *text = PyOS_double_to_string(real, 'r', 0, Py_DTSF_ADD_DOT_0, NULL);
    if (!text)
        return -1;
    fm_buf_text(out, isfinite(real) ? text : "null");
    PyMem_Free(text);
    return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is limited */
static int dump_items(dumper *d, PyObject *value)
{
    PyObject *items = PySequence_Tuple(value);
    int rc = items ? 0 : -1;
    fm_buf_text(d->out, "[");
    for (Py_ssize_t i = 0; rc == 0 && i < PyTuple_Size(items); i++) {
        fm_buf_text(d->out, i ? ", " : "");
        rc = dump(d, PyTuple_GetItem(items, i));
    }
    fm_buf_text(d->out, "]");
    Py_XDECREF(items);
    return rc;
}

/* A copy whose keys are all text. */
static PyObject *with_text_keys(PyObject *mapping)
{
    PyObject *given = PyDict_New(), *copy = given ? PyDict_New() : NULL, *key, *value;
    int rc = copy ? PyDict_Update(given, mapping) : -1;
    for (Py_ssize_t position = 0; rc == 0 && PyDict_Next(given, &position, &key, &value);) {
        PyObject *name = text_of(key);
        rc = name ? PyDict_SetItem(copy, name, value) : -1;
        Py_XDECREF(name);
    }
    Py_XDECREF(given);
    if (rc < 0)
        Py_CLEAR(copy);
    return copy;
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is limited */
static int dump_mapping(dumper *d, PyObject *mapping)
{
    PyObject *copy = with_text_keys(mapping), *keys = copy ? PyDict_Keys(copy) : NULL;
    int rc = keys ? PyList_Sort(keys) : -1;
    fm_buf_text(d->out, "{");
    for (Py_ssize_t i = 0; rc == 0 && i < PyList_Size(keys); i++) {
        PyObject *key = PyList_GetItem(keys, i);
        fm_buf_text(d->out, i ? ", " : "");
        rc = dump_text(d->out, key);
        fm_buf_text(d->out, ": ");
        rc = rc < 0 ? rc : dump(d, PyDict_GetItem(copy, key));
    }
    fm_buf_text(d->out, "}");
    Py_XDECREF(keys);
    Py_XDECREF(copy);
    return rc;
}

/* NumPy's, PyTorch's and JAX's values all have a shape and tolist(). */
/* NOLINTNEXTLINE(misc-no-recursion): the depth is limited */
static int dump_array(dumper *d, PyObject *value)
{
    PyObject *given = PyObject_GetAttrString(value, "shape");
    PyObject *shape = given ? PySequence_Tuple(given) : NULL;
    Py_XDECREF(given);
    if (!shape)
        return -1;
    double items = 1;
    for (Py_ssize_t i = 0; i < PyTuple_Size(shape) && !PyErr_Occurred(); i++) {
        double length = PyFloat_AsDouble(PyTuple_GetItem(shape, i));
        items *= FM_MAX(length, 1);
    }
    PyObject *plain = PyErr_Occurred()      ? NULL
                      : items > ARRAY_ITEMS ? PyUnicode_FromFormat("<array of shape %R>", shape)
                                            : PyObject_CallMethod(value, "tolist", NULL);
    int rc = !plain                             ? -1
             : Py_TYPE(plain) == Py_TYPE(value) ? dump_described(d->out, plain)
                                                : dump(d, plain);
    Py_XDECREF(plain);
    Py_DECREF(shape);
    return rc;
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is limited */
static int dump_composite(dumper *d, PyObject *value)
{
    if (PyList_Check(value) || PyTuple_Check(value) || PyAnySet_Check(value))
        return dump_items(d, value);
    if (PyDict_Check(value) || (PyMapping_Check(value) && PyObject_HasAttrString(value, "keys")))
        return dump_mapping(d, value);
    return dump_array(d, value);
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is limited */
static int dump(dumper *d, PyObject *value)
{
    if (PyUnicode_Check(value))
        return dump_text(d->out, value);
    if (value == Py_None || PyBool_Check(value)) {
        fm_buf_text(d->out, value == Py_None ? "null" : value == Py_True ? "true" : "false");
        return 0;
    }
    if (PyLong_Check(value) || PyFloat_Check(value))
        return dump_number(d->out, value);
    bool endless = d->depth == DUMP_DEPTH;
    for (int i = 0; i < d->depth; i++)
        endless |= d->open[i] == value;
    if (endless) {
        fm_buf_text(d->out, "\"...\"");
        return 0;
    }
    size_t before = d->out->size;
    d->open[d->depth++] = value;
    int rc = dump_composite(d, value);
    d->depth--;
    if (rc == 0 || !forgive())
        return rc;
    d->out->size = before;
    return dump_described(d->out, value);
}

int fm_py_json_dump(fm_buf *out, PyObject *value)
{
    dumper d = {.out = out};
    if (dump(&d, value) < 0)
        return -1;
    if (!out->failed)
        return 0;
    PyErr_NoMemory();
    return -1;
}

int fm_py_json_parse(fm_json_document *out, fm_buf *text, PyObject *value)
{
    fm_buf_clear(text);
    if (fm_py_json_dump(text, value) < 0)
        return -1;
    int rc = fm_json_parse(out, text->data, text->size, FM_JSON_PLAIN);
    if (rc < 0)
        fm_py_raise(rc);
    return rc < 0 ? -1 : 0;
}

static PyObject *load_scalar(const fm_json_value *value)
{
    fm_buf scratch = {0};
    const char *text = fm_json_string(&scratch, value);
    PyObject *made;
    if (scratch.failed) {
        made = PyErr_NoMemory();
    } else if (value->kind == FM_JSON_STRING) {
        made = fm_py_text(text);
    } else if (!strpbrk(text, ".eENI")) {
        made = PyLong_FromString(text, NULL, 10);
    } else {
        double real = PyOS_string_to_double(text, NULL, NULL);
        made = PyErr_Occurred() ? NULL : PyFloat_FromDouble(real);
    }
    fm_buf_free(&scratch);
    return made;
}

/* NOLINTNEXTLINE(misc-no-recursion): the parser limits the depth */
static int load_member(PyObject *dict, const fm_json_value *name)
{
    PyObject *key = load_scalar(name), *value = key ? fm_py_json_object(name + 1) : NULL;
    int rc = value ? PyDict_SetItem(dict, key, value) : -1;
    Py_XDECREF(key);
    Py_XDECREF(value);
    return rc;
}

/* NOLINTNEXTLINE(misc-no-recursion): the parser limits the depth */
PyObject *fm_py_json_object(const fm_json_value *value)
{
    if (value->kind <= FM_JSON_TRUE)
        return value->kind == FM_JSON_NULL ? Py_NewRef(Py_None)
                                           : PyBool_FromLong(value->kind == FM_JSON_TRUE);
    if (value->kind <= FM_JSON_STRING)
        return load_scalar(value);
    bool object = value->kind == FM_JSON_OBJECT;
    PyObject *made = object ? PyDict_New() : PyList_New(0);
    FM_JSON_EACH(item, value)
    if (made && (object ? load_member(made, item) : fm_py_push(made, fm_py_json_object(item))) < 0)
        Py_CLEAR(made);
    return made;
}

PyObject *fm_py_json_load(const char *text)
{
    if (!text)
        return PyDict_New();
    fm_json_document document = {0};
    int rc = fm_json_parse_all(&document, text, strlen(text), FM_JSON_PLAIN);
    PyObject *made = rc < 0 ? fm_py_raise(rc) : fm_py_json_object(document.values.items);
    fm_json_document_free(&document);
    return made;
}
