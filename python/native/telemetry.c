/* Events and sessions, for floodmark.telemetry and floodmark.telemetry_rollups. */
#include "telemetry.h"

#include "formats/legacy_id.h"
#include "formats/rollups.h"
#include "formats/telemetry_record.h"

/* What a visitor returns once it has set an exception. */
#define RAISED FM_ESYSTEM

static PyObject *field_value(const fm_telemetry_event *event, fm_telemetry_key key)
{
    if (key == FM_KEY_METADATA)
        return fm_py_json_load(event->metadata);
    if (fm_telemetry_fields[key].type != FM_TYPE_TEXT) {
        int64_t number;
        return fm_telemetry_number(&number, event, key) ? PyLong_FromLongLong(number)
                                                        : Py_NewRef(Py_None);
    }
    return fm_py_text(fm_telemetry_text(event, key));
}

PyObject *fm_py_event_dict(const fm_telemetry_event *event)
{
    static PyObject *names[FM_KEYS];
    fm_buf scratch = {0};
    fm_telemetry_event settled = fm_telemetry_settle(&scratch, event);
    PyObject *dict = scratch.failed ? PyErr_NoMemory() : PyDict_New();
    for (fm_telemetry_key key = 0; dict && key < FM_KEYS; key++) {
        if (key == FM_KEY_SESSION_ID && settled.schema_version == 2)
            continue;
        if (!names[key])
            names[key] = PyUnicode_InternFromString(fm_telemetry_fields[key].name);
        PyObject *value = names[key] ? field_value(&settled, key) : NULL;
        if (!value || PyDict_SetItem(dict, names[key], value) < 0)
            Py_CLEAR(dict);
        Py_XDECREF(value);
    }
    fm_buf_free(&scratch);
    return dict;
}

/* Turns Python records into rows. Each row lasts until the next. */
typedef struct converter {
    fm_telemetry_decoder decoder;
    fm_json_document document;
    fm_buf text;
} converter;

static int convert(fm_telemetry_row *out, converter *c, PyObject *object)
{
    if (fm_py_json_parse(&c->document, &c->text, object) < 0)
        return -1;
    fm_telemetry_record record;
    fm_telemetry_gather(&record, &c->decoder, c->document.values.items);
    out->metadata = record.values[FM_KEY_METADATA];
    int rc = fm_telemetry_decode(&out->event, &c->decoder, &record);
    if (rc < 0)
        fm_py_raise(rc);
    return rc < 0 ? -1 : 0;
}

static void converter_free(converter *c)
{
    fm_telemetry_decoder_free(&c->decoder);
    fm_json_document_free(&c->document);
    fm_buf_free(&c->text);
}

int fm_py_event(fm_telemetry_event *out, fm_pool *pool, PyObject *record)
{
    converter c = {0};
    fm_telemetry_row row = {0};
    int rc = convert(&row, &c, record);
    *out = row.event;
    const char **texts[] = {&out->session_id, &out->event_type, &out->collector, &out->host,
                            &out->job_id,     &out->context,    &out->metadata};
    for (size_t i = 0; i < FM_COUNT(texts) && rc == 0; i++) {
        if (fm_pool_keep(texts[i], pool, *texts[i]) < 0) {
            PyErr_NoMemory();
            rc = -1;
        }
    }
    converter_free(&c);
    return rc;
}

int fm_py_session(fm_telemetry_session *out, fm_pool *pool, PyObject *summary)
{
    PyObject *fields = PyObject_GetAttrString(summary, "__dict__");
    fm_json_document document = {0};
    fm_buf text = {0};
    int rc = fields ? fm_py_json_parse(&document, &text, fields) : -1;
    if (rc == 0 && (rc = fm_telemetry_session_read(out, pool, document.values.items)) < 0)
        fm_py_raise(rc);
    fm_json_document_free(&document);
    fm_buf_free(&text);
    Py_XDECREF(fields);
    return rc < 0 ? -1 : 0;
}

PyObject *fm_py_session_dict(const fm_telemetry_session *session)
{
    fm_buf text = {0};
    fm_json json;
    fm_json_open(&json, &text, false);
    fm_telemetry_session_write(&json, NULL, session);
    PyObject *dict = fm_json_close(&json) < 0 ? PyErr_NoMemory() : fm_py_json_load(text.data);
    fm_buf_free(&text);
    return dict;
}

static PyObject *telemetry_decode(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    converter c = {.decoder.strict = true};
    PyObject *record;
    int legacy;
    long long interval;
    if (!PyArg_ParseTuple(arguments, "OpsL", &record, &legacy, &c.decoder.collector, &interval))
        return NULL;
    c.decoder.refuse_legacy = !legacy;
    c.decoder.interval_ms = interval;
    fm_telemetry_row row;
    PyObject *dict = convert(&row, &c, record) < 0 ? NULL : fm_py_event_dict(&row.event);
    converter_free(&c);
    return dict;
}

typedef struct loading {
    PyObject *make, *nothing;
    PyObject *events; /* a list for each entry of the catalog */
} loading;

static PyObject *events_of(const loading *state, size_t entry)
{
    while ((size_t)PyList_Size(state->events) <= entry)
        if (fm_py_push(state->events, PyList_New(0)) < 0)
            return NULL;
    return PyList_GetItem(state->events, (Py_ssize_t)entry);
}

static int load_event(void *context, const fm_telemetry_row *row)
{
    const loading *state = context;
    PyObject *list = events_of(state, row->entry);
    PyObject *fields = list ? fm_py_event_dict(&row->event) : NULL;
    int rc = fields ? fm_py_push(list, PyObject_Call(state->make, state->nothing, fields)) : -1;
    Py_XDECREF(fields);
    return rc < 0 ? RAISED : 0;
}

static PyObject *texts(const char *const *items, size_t count, PyObject *(*make)(const char *))
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < count; i++)
        if (fm_py_push(list, make(items[i])) < 0)
            Py_CLEAR(list);
    return list;
}

static PyObject *loaded(const fm_telemetry_catalog *catalog, const loading *state)
{
    PyObject *sessions = PyList_New(0);
    for (size_t i = 0; sessions && i < catalog->entries.count; i++) {
        const fm_telemetry_entry *entry = &catalog->entries.items[i];
        PyObject *session = Py_BuildValue(
            "NON", fm_py_session_dict(&entry->summary), events_of(state, i),
            texts(entry->sources.items, entry->sources.count, PyUnicode_DecodeFSDefault));
        if (fm_py_push(sessions, session) < 0)
            Py_CLEAR(sessions);
    }
    const fm_job *remarks = &catalog->remarks;
    return sessions
               ? Py_BuildValue("NN", sessions,
                               texts(remarks->warnings.items, remarks->warnings.count, fm_py_text))
               : NULL;
}

static PyObject *telemetry_load(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    loading state;
    fm_telemetry_visitor visitor = {load_event, &state, .strict = true};
    const char *path;
    int legacy;
    if (!PyArg_ParseTuple(arguments, "ypzO", &path, &legacy, &visitor.events_key, &state.make))
        return NULL;
    visitor.refuse_legacy = !legacy;
    state.nothing = PyTuple_New(0);
    state.events = state.nothing ? PyList_New(0) : NULL;
    fm_telemetry_catalog catalog = {0};
    int rc = state.events ? fm_telemetry_stream(&catalog, path, &visitor) : RAISED;
    PyObject *result = PyErr_Occurred() ? NULL
                       : rc < 0         ? fm_py_raise(rc == FM_EABSENT ? FM_EINPUT : rc)
                                        : loaded(&catalog, &state);
    fm_telemetry_catalog_free(&catalog);
    Py_XDECREF(state.nothing);
    Py_XDECREF(state.events);
    return result;
}

static int roll_up(fm_rollups *rollups, converter *c, PyObject *pair)
{
    fm_telemetry_catalog *catalog = &rollups->catalog;
    PyObject *summary, *records;
    fm_telemetry_session session;
    fm_telemetry_row row;
    if (!PyArg_ParseTuple(pair, "OO!", &summary, &PyList_Type, &records) ||
        fm_py_session(&session, &catalog->pool, summary) < 0)
        return RAISED;
    FM_TRY(fm_telemetry_catalog_list(&row.entry, catalog, &session));
    for (Py_ssize_t i = 0; i < PyList_Size(records); i++) {
        if (convert(&row, c, PyList_GetItem(records, i)) < 0)
            return RAISED;
        FM_TRY(fm_rollups_add(rollups, &row));
    }
    return 0;
}

static PyObject *telemetry_rollups(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *sessions;
    long long window;
    if (!PyArg_ParseTuple(arguments, "O!L", &PyList_Type, &sessions, &window))
        return NULL;
    if (window <= 0)
        return fm_py_raise(fm_fail(FM_EINVALID, "window_duration_ns must be > 0"));
    fm_rollups rollups = {.window_ns = window};
    converter c = {.decoder.skip_metadata = true};
    fm_buf text = {0};
    int rc = 0;
    for (Py_ssize_t i = 0; rc == 0 && i < PyList_Size(sessions); i++)
        rc = roll_up(&rollups, &c, PyList_GetItem(sessions, i));
    rc = rc < 0 ? rc : fm_rollups_json(&text, &rollups, NULL);
    PyObject *file = PyErr_Occurred() ? NULL
                     : rc < 0         ? fm_py_raise(rc)
                                      : fm_py_json_load(text.data);
    fm_buf_free(&text);
    converter_free(&c);
    fm_rollups_free(&rollups);
    return file;
}

static PyObject *legacy_id(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *name;
    return PyArg_ParseTuple(arguments, "y", &name) ? fm_py_text(fm_legacy_id(name).text) : NULL;
}

static PyObject *unique_id(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments))
{
    return fm_py_text(fm_unique_id().text);
}

int fm_py_add_telemetry(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"telemetry_decode", telemetry_decode, METH_VARARGS, NULL},
        {"telemetry_load", telemetry_load, METH_VARARGS, NULL},
        {"telemetry_rollups", telemetry_rollups, METH_VARARGS, NULL},
        {"legacy_id", legacy_id, METH_VARARGS, NULL},
        {"unique_id", unique_id, METH_NOARGS, NULL},
        {0},
    };
    PyObject *keys = PyList_New(0);
    for (fm_telemetry_key key = 0; keys && key < FM_KEYS; key++)
        if (fm_py_push(keys, fm_py_text(fm_telemetry_fields[key].name)) < 0)
            Py_CLEAR(keys);
    if (fm_py_put(PyModule_GetDict(module), "TELEMETRY_KEYS", keys) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
