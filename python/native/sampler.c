/* Sampling for the profilers: a meter on a tracker's thread, kept as plain rows and a high-water
 * mark rather than as events. Python holds one as a capsule, and supplies the readings that need
 * the interpreter. */
#include "module.h"

#include <pthread.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/vec.h"
#include "collect/machine.h"
#include "collect/statm.h"
#include "os/file.h"
#include "tracker.h"
#include "vram_meter.h"

#define SAMPLER "floodmark.sampler"

/* The sources other than PyTorch's devices. */
enum {
    RESIDENT = -1,
    SUPPLIED = -2
};

/* Bytes and nanoseconds. */
typedef struct row {
    int64_t steady, wall, cpu;
    int64_t resident, mapped, machine;
    int64_t allocated, reserved, peak_allocated, peak_reserved, active, inactive;
} row;

typedef FM_VEC(row) rows;

typedef struct sampler {
    pid_t owner;
    fm_tracker *tracker;   /* NULL if it has no thread */
    pthread_mutex_t mutex; /* guards the rest */
    fm_meter meter;        /* zeroed if every reading is supplied, and once closed */
    fm_reading high;       /* since the last read from Python */
    size_t keep;           /* rows */
    rows rows;
    int64_t start, interval_ns, tick;      /* the last is that of the latest row */
    int64_t peak_allocated, peak_reserved; /* the allocator's own, carried from row to row */
    int64_t supplied_peak;
    fm_roots roots;
    fm_buf text;
    int statm;
} sampler;

/* A PyTorch device is read both here and by Python. A tick has one row, and Python's is fuller. */
static bool make_room(sampler *self, int64_t now, bool supplied)
{
    int64_t tick = (now - self->start) / self->interval_ns;
    if (self->meter.peek && tick == self->tick) {
        if (!supplied || !self->rows.count)
            return false;
        self->rows.count--;
    }
    self->tick = tick;
    if (self->rows.count / 2 >= self->keep) {
        memmove(self->rows.items, self->rows.items + self->keep, self->keep * sizeof(row));
        self->rows.count = self->keep;
    }
    return true;
}

/* `added` has the allocator's counters. Call it locked. */
static void add_row(sampler *self, row added, bool supplied)
{
    added.steady = fm_clock_steady();
    if (!self->keep || !make_room(self, added.steady, supplied))
        return;
    added.wall = fm_clock_wall();
    added.cpu = fm_clock_read(CLOCK_PROCESS_CPUTIME_ID);
    added.machine = FM_UNKNOWN;
    if (self->meter.peek || supplied) /* only a device's snapshots have it */
        added.machine = fm_machine_memory(&self->text, &self->roots).used;
    fm_statm sizes = fm_statm_read(&self->statm);
    added.resident = sizes.resident;
    added.mapped = sizes.mapped;
    (void)FM_PUSH(&self->rows, added); /* without memory the series has a gap */
}

/* Call it locked. What cannot be read stays unknown. */
static fm_reading measure(sampler *self, bool tick)
{
    fm_reading now = FM_NO_READING, high = FM_NO_READING;
    if (!self->meter.read || self->meter.read(&now, &high, self->meter.self, tick) < 0)
        return FM_NO_READING;
    high.allocated = FM_MAX(high.allocated, now.allocated);
    self->high.allocated = FM_MAX(self->high.allocated, high.allocated);
    self->high.reserved = FM_MAX(self->high.reserved, FM_MAX(high.reserved, now.reserved));
    self->peak_allocated = FM_MAX(self->peak_allocated, high.allocated);
    self->peak_reserved = FM_MAX(self->peak_reserved, FM_MAX(high.reserved, now.reserved));
    if (tick && fm_known(now.allocated))
        add_row(self,
                (row){.allocated = now.allocated,
                      .reserved = now.reserved,
                      .peak_allocated = self->peak_allocated,
                      .peak_reserved = self->peak_reserved,
                      .active = FM_UNKNOWN,
                      .inactive = FM_UNKNOWN},
                false);
    return now;
}

/* The tracker only keeps time, so it is told of no reading. */
static int on_tick(fm_reading *now, fm_reading *high, void *context, bool tick)
{
    (void)now, (void)high, (void)tick;
    sampler *self = context;
    pthread_mutex_lock(&self->mutex);
    measure(self, true);
    pthread_mutex_unlock(&self->mutex);
    return 0;
}

static void close_meter(sampler *self)
{
    if (self->tracker)
        fm_tracker_halt(self->tracker);
    pthread_mutex_lock(&self->mutex);
    if (self->meter.close)
        self->meter.close(self->meter.self);
    self->meter = (fm_meter){0};
    self->keep = 0;
    fm_file_close(&self->statm);
    pthread_mutex_unlock(&self->mutex);
}

static void free_sampler(sampler *self)
{
    /* In a forked child the thread is gone, and may have left anything half done. */
    if (self->owner != getpid())
        return;
    close_meter(self);
    fm_tracker_free(self->tracker);
    FM_RELEASE(&self->rows);
    fm_buf_free(&self->text);
    free(self);
}

static void free_capsule(PyObject *capsule)
{
    free_sampler(PyCapsule_GetPointer(capsule, SAMPLER));
}

static int64_t nanoseconds(double seconds)
{
    /* A year is as good as never, and leaves deadlines far from overflow. */
    return seconds > 0 ? (int64_t)FM_MAX(FM_MIN(seconds, 3e7) * 1e9, 1e4) : 0;
}

static int start(sampler *self)
{
    if (self->keep)
        FM_TRY(fm_roots_init(&self->roots, NULL, NULL, NULL));
    if (!self->meter.read)
        return 0;
    fm_tracker_options options = {
        .meter = {.read = on_tick, .self = self}, .interval_ns = self->interval_ns, .history = 1};
    FM_TRY(fm_tracker_open(&self->tracker, &options));
    return fm_tracker_start(self->tracker);
}

/* Takes the meter, whose opening returned `rc`. An interval of 0 starts no thread. */
static PyObject *wrap(int rc, fm_meter meter, double interval, Py_ssize_t keep)
{
    if (rc < 0)
        return fm_py_raise(rc);
    sampler *self = calloc(1, sizeof *self);
    if (!self) {
        if (meter.close)
            meter.close(meter.self);
        return PyErr_NoMemory();
    }
    self->owner = getpid();
    pthread_mutex_init(&self->mutex, NULL);
    self->meter = meter;
    self->high = FM_NO_READING;
    self->start = fm_clock_steady();
    self->interval_ns = nanoseconds(interval);
    self->tick = self->peak_allocated = self->peak_reserved = self->supplied_peak = FM_UNKNOWN;
    self->keep = !self->interval_ns ? 0 : keep < 0 ? SIZE_MAX : (size_t)keep;
    self->statm = -1;
    rc = self->interval_ns ? start(self) : 0;
    PyObject *capsule = rc < 0 ? fm_py_raise(rc) : PyCapsule_New(self, SAMPLER, free_capsule);
    if (!capsule)
        free_sampler(self);
    return capsule;
}

static PyObject *open_allocator(PyObject *module, PyObject *arguments)
{
    (void)module;
    int device;
    double interval;
    Py_ssize_t keep;
    if (!PyArg_ParseTuple(arguments, "idn", &device, &interval, &keep))
        return NULL;
    fm_meter meter = {0};
    int rc = device == RESIDENT   ? fm_meter_resident(&meter)
             : device == SUPPLIED ? 0
                                  : fm_meter_torch(&meter, device);
    return wrap(rc, meter, interval, keep);
}

static PyObject *open_vram(PyObject *module, PyObject *arguments)
{
    (void)module;
    fm_vram_options options;
    int children;
    double interval;
    if (!PyArg_ParseTuple(arguments, "iipd", &options.device, &options.pid, &children, &interval))
        return NULL;
    options.children = children;
    options.interval_ns = interval > 0 ? nanoseconds(interval) : FM_SECOND;
    fm_meter meter = {0};
    int rc;
    FM_UNLOCKED(rc = fm_meter_vram(&meter, &options));
    return wrap(rc, meter, interval, 0);
}

static int read_vram_once(fm_reading *now, const fm_vram_options *options)
{
    fm_meter meter;
    fm_reading high = FM_NO_READING;
    FM_TRY(fm_meter_vram(&meter, options));
    int rc = meter.read(now, &high, meter.self, true);
    meter.close(meter.self);
    return rc;
}

static PyObject *vram_now(PyObject *module, PyObject *arguments)
{
    (void)module;
    fm_vram_options options = {.interval_ns = FM_SECOND};
    int children, rc;
    if (!PyArg_ParseTuple(arguments, "iip", &options.device, &options.pid, &children))
        return NULL;
    options.children = children;
    fm_reading now = FM_NO_READING;
    FM_UNLOCKED(rc = read_vram_once(&now, &options));
    return rc < 0 ? fm_py_raise(rc)
                  : Py_BuildValue("(NNN)", fm_py_known(now.allocated), fm_py_known(now.reserved),
                                  fm_py_known(now.total));
}

static PyObject *read_now(PyObject *module, PyObject *capsule)
{
    (void)module;
    sampler *self = PyCapsule_GetPointer(capsule, SAMPLER);
    if (!self)
        return NULL;
    fm_reading now = FM_NO_READING, high = FM_NO_READING;
    if (self->owner == getpid()) {
        PyThreadState *state = PyEval_SaveThread();
        pthread_mutex_lock(&self->mutex);
        now = measure(self, false);
        high = self->high;
        self->high = FM_NO_READING;
        pthread_mutex_unlock(&self->mutex);
        PyEval_RestoreThread(state);
    }
    return Py_BuildValue("(NNNN)", fm_py_known(now.allocated), fm_py_known(now.reserved),
                         fm_py_known(high.allocated), fm_py_known(high.reserved));
}

static PyObject *describe_row(const row *item)
{
    return Py_BuildValue("(dddNNNNNNNNN)", (double)item->steady / 1e9, (double)item->wall / 1e9,
                         (double)item->cpu / 1e9, fm_py_known(item->resident),
                         fm_py_known(item->mapped), fm_py_known(item->machine),
                         fm_py_known(item->allocated), fm_py_known(item->reserved),
                         fm_py_known(item->peak_allocated), fm_py_known(item->peak_reserved),
                         fm_py_known(item->active), fm_py_known(item->inactive));
}

static PyObject *take_rows(PyObject *module, PyObject *capsule)
{
    (void)module;
    sampler *self = PyCapsule_GetPointer(capsule, SAMPLER);
    if (!self)
        return NULL;
    rows taken = {0};
    if (self->owner == getpid()) {
        PyThreadState *state = PyEval_SaveThread();
        pthread_mutex_lock(&self->mutex);
        taken = self->rows;
        self->rows = (rows){0};
        pthread_mutex_unlock(&self->mutex);
        PyEval_RestoreThread(state);
    }
    PyObject *list = PyList_New((Py_ssize_t)taken.count);
    for (size_t i = 0; list && i < taken.count; i++) {
        PyObject *item = describe_row(&taken.items[i]);
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) < 0)
            Py_CLEAR(list);
    }
    FM_RELEASE(&taken);
    return list;
}

static PyObject *close_sampler(PyObject *module, PyObject *capsule)
{
    (void)module;
    sampler *self = PyCapsule_GetPointer(capsule, SAMPLER);
    if (!self)
        return NULL;
    if (self->owner == getpid()) {
        FM_UNLOCKED(close_meter(self));
    }
    Py_RETURN_NONE;
}

static void take_supply(sampler *self, const row *given)
{
    pthread_mutex_lock(&self->mutex);
    /* A mark that has moved, even by a reset, was reached since the previous supply. */
    if (fm_known(self->supplied_peak) && given->peak_allocated != self->supplied_peak)
        self->high.allocated = FM_MAX(self->high.allocated, given->peak_allocated);
    self->high.allocated = FM_MAX(self->high.allocated, given->allocated);
    self->peak_allocated = self->supplied_peak = given->peak_allocated;
    self->peak_reserved = given->peak_reserved;
    add_row(self, *given, true);
    pthread_mutex_unlock(&self->mutex);
}

static PyObject *supply(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *capsule;
    row given = {0};
    if (!PyArg_ParseTuple(arguments, "OO&O&O&O&O&O&", &capsule, fm_py_to_size, &given.allocated,
                          fm_py_to_size, &given.reserved, fm_py_to_size, &given.peak_allocated,
                          fm_py_to_size, &given.peak_reserved, fm_py_to_size, &given.active,
                          fm_py_to_size, &given.inactive))
        return NULL;
    sampler *self = PyCapsule_GetPointer(capsule, SAMPLER);
    if (!self)
        return NULL;
    if (self->owner == getpid() && fm_known(given.allocated))
        take_supply(self, &given);
    Py_RETURN_NONE;
}

static PyObject *host_sizes(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    fm_statm sizes = fm_statm_read(NULL);
    return !fm_known(sizes.resident)
               ? fm_py_raise(fm_fail_errno(FM_EINPUT, "cannot read " FM_STATM))
               : Py_BuildValue("(LL)", (long long)sizes.resident, (long long)sizes.mapped);
}

static PyObject *machine_memory(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    fm_roots roots;
    fm_buf text = {0};
    fm_capacity memory = {FM_UNKNOWN, FM_UNKNOWN};
    if (fm_roots_init(&roots, NULL, NULL, NULL) == 0)
        memory = fm_machine_memory(&text, &roots);
    fm_buf_free(&text);
    return Py_BuildValue("(NN)", fm_py_known(memory.limit), fm_py_known(memory.used));
}

int fm_py_add_sampler(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"sampler_open", open_allocator, METH_VARARGS, NULL},
        {"sampler_open_vram", open_vram, METH_VARARGS, NULL},
        {"vram_now", vram_now, METH_VARARGS, NULL},
        {"sampler_read", read_now, METH_O, NULL},
        {"sampler_take", take_rows, METH_O, NULL},
        {"sampler_close", close_sampler, METH_O, NULL},
        {"sampler_supply", supply, METH_VARARGS, NULL},
        {"host_sizes", host_sizes, METH_NOARGS, NULL},
        {"machine_memory", machine_memory, METH_NOARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
