/* track/history.h, for Python: reading a tracker. */
#include "tracker.h"

#include "telemetry.h"

PyObject *fm_py_reading(const fm_reading *reading)
{
    return Py_BuildValue("(NNNNNNN)", fm_py_known(reading->allocated),
                         fm_py_known(reading->reserved), fm_py_known(reading->active),
                         fm_py_known(reading->inactive), fm_py_known(reading->used),
                         fm_py_known(reading->free), fm_py_known(reading->total));
}

/* A converter for "O&", from a floodmark._run.Selection. */
static int to_selection(PyObject *value, void *out)
{
    int history, alerts_only;
    const char *type;
    Py_ssize_t window, last;
    long long since;
    if (!PyArg_ParseTuple(value, "inzpLn", &history, &window, &type, &alerts_only, &since, &last))
        return 0;
    if (history < 0 || history >= FM_HISTORIES) {
        PyErr_SetString(PyExc_ValueError, "there is no such history");
        return 0;
    }
    *(fm_selection *)out =
        (fm_selection){(fm_history)history, (size_t)window, type, alerts_only, since, (size_t)last};
    return 1;
}

static PyObject *record_of(PyObject *self, fm_wording *wording, const fm_track_event *event)
{
    fm_telemetry_event record;
    int rc = fm_wording_render(&record, wording, fm_tracker_voice(fm_py_tracker_of(self)), event);
    return rc < 0 ? fm_py_raise(rc) : fm_py_event_dict(&record);
}

PyObject *fm_py_tracker_await_alert(PyObject *self, PyObject *arguments)
{
    long long timeout;
    if (!PyArg_ParseTuple(arguments, "L", &timeout))
        return NULL;
    fm_track_event event;
    int found;
    FM_UNLOCKED(found = fm_tracker_await_alert(&event, fm_py_tracker_of(self), timeout));
    if (found <= 0)
        return found < 0 ? Py_NewRef(Py_None) : PyDict_New();
    fm_wording wording = {0};
    PyObject *record = record_of(self, &wording, &event);
    fm_wording_free(&wording);
    fm_track_event_free(&event);
    return record;
}

PyObject *fm_py_tracker_count(PyObject *self, PyObject *arguments)
{
    fm_selection selection;
    if (!PyArg_ParseTuple(arguments, "O&", to_selection, &selection))
        return NULL;
    return PyLong_FromSize_t(fm_tracker_count(fm_py_tracker_of(self), &selection));
}

PyObject *fm_py_tracker_events(PyObject *self, PyObject *arguments)
{
    fm_selection selection;
    if (!PyArg_ParseTuple(arguments, "O&", to_selection, &selection))
        return NULL;
    fm_track_events events = {0};
    fm_wording wording = {0};
    int rc = fm_tracker_select(&events, fm_py_tracker_of(self), &selection);
    PyObject *list = rc < 0 ? fm_py_raise(rc) : PyList_New((Py_ssize_t)events.count);
    for (size_t i = 0; list && i < events.count; i++) {
        PyObject *record = record_of(self, &wording, &events.items[i]);
        if (!record || PyList_SetItem(list, (Py_ssize_t)i, record) < 0)
            Py_CLEAR(list);
    }
    fm_wording_free(&wording);
    fm_track_events_free(&events);
    return list;
}

PyObject *fm_py_tracker_series(PyObject *self, PyObject *arguments)
{
    fm_selection selection;
    long long interval;
    if (!PyArg_ParseTuple(arguments, "O&L", to_selection, &selection, &interval))
        return NULL;
    fm_track_events events = {0};
    int rc = fm_tracker_select(&events, fm_py_tracker_of(self), &selection);
    if (interval > 0)
        fm_track_events_thin(&events, interval);
    PyObject *list = rc < 0 ? fm_py_raise(rc) : PyList_New((Py_ssize_t)events.count);
    for (size_t i = 0; list && i < events.count; i++) {
        const fm_track_event *event = &events.items[i];
        const fm_reading *at = &event->reading;
        PyObject *point =
            Py_BuildValue("(LNNNNN)", (long long)event->time_ns, fm_py_known(at->allocated),
                          fm_py_known(at->reserved), fm_py_known(at->used), fm_py_known(at->free),
                          fm_py_known(at->total));
        if (!point || PyList_SetItem(list, (Py_ssize_t)i, point) < 0)
            Py_CLEAR(list);
    }
    fm_track_events_free(&events);
    return list;
}

PyObject *fm_py_tracker_export(PyObject *self, PyObject *arguments)
{
    fm_selection selection;
    int csv, fd;
    const char *path;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "O&piy#", to_selection, &selection, &csv, &fd, &path, &size))
        return NULL;
    fm_tracker *tracker = fm_py_tracker_of(self);
    fm_track_events events = {0};
    int rc = fm_tracker_select(&events, tracker, &selection);
    if (rc == 0)
        FM_UNLOCKED(rc = fm_track_events_export(&events, fm_tracker_voice(tracker), csv, fd, path));
    fm_track_events_free(&events);
    return rc < 0 ? fm_py_raise(rc) : Py_NewRef(Py_None);
}

PyObject *fm_py_tracker_state(PyObject *self, PyObject *unused)
{
    (void)unused;
    fm_tracker_state state;
    fm_tracker_describe(&state, fm_py_tracker_of(self));
    const fm_track_totals *totals = &state.totals;
    const struct {
        const char *key;
        int64_t value;
    } numbers[] = {
        {"peak", totals->peak},
        {"peak_used", totals->peak_used},
        {"allocations", totals->allocations},
        {"deallocations", totals->deallocations},
        {"allocation_bytes", totals->allocation_bytes},
        {"deallocation_bytes", totals->deallocation_bytes},
        {"alerts", totals->alerts},
        {"transitions", totals->transitions},
        {"samples", totals->samples},
        {"sample_low", totals->sample_low},
        {"sampled_ns", totals->sampled_ns},
        {"over_limit_ns", totals->over_limit_ns},
        {"started_ns", state.started_ns},
        {"duration_ns", state.duration_ns},
        {"now_ns", state.now_ns},
        {"events_added", state.added[FM_HISTORY_EVENTS]},
        {"samples_added", state.added[FM_HISTORY_SAMPLES]},
        {"alerts_added", state.added[FM_HISTORY_ALERTS]},
        {"events_kept", state.kept[FM_HISTORY_EVENTS]},
        {"samples_kept", state.kept[FM_HISTORY_SAMPLES]},
        {"alerts_kept", state.kept[FM_HISTORY_ALERTS]},
    };
    PyObject *result =
        Py_BuildValue("{sN sN sd}", "health", fm_py_json_load(state.health->object), "last",
                      fm_py_reading(&state.last), "sample_sum", totals->sample_sum);
    fm_track_note_free(state.health);
    for (size_t i = 0; result && i < FM_COUNT(numbers); i++) {
        PyObject *value = fm_py_known(numbers[i].value);
        if (!value || PyDict_SetItemString(result, numbers[i].key, value) < 0)
            Py_CLEAR(result);
        Py_XDECREF(value);
    }
    return result;
}
