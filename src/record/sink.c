/* The sink's queue and its thread. The files are in sink_store.c. */
#include "record/sink.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "os/file.h"
#include "os/presence.h"
#include "os/thread.h"
#include "record/sink_store.h"

/* One session's writing. */
typedef struct writer {
    fm_sink *sink;
    pthread_t thread;
    fm_telemetry_session session;

    /* Under the sink's monitor. */
    fm_buf queue;
    int64_t queued, events, bytes; /* the last two include what `held` has */
    int64_t due, retry;            /* on the steady clock; `retry` is 0 unless a write failed */
    bool lost, stopping;

    pthread_mutex_t disk; /* for the rest; taken before the monitor */
    fm_buf held;          /* taken from the queue, and not yet written */
    fm_sink_store store;
} writer;

struct fm_sink {
    fm_sink_config config;
    char directory[PATH_MAX];
    pthread_mutex_t control; /* held by whoever flushes or closes; taken first */
    fm_monitor monitor;      /* for the rest; never held while waiting for the disk */
    writer *open;
    fm_pool pool;
    fm_sink_diagnostics diagnostics;
    fm_sink *next;
};

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static fm_sink *registry;

static void before_fork(void)
{
    pthread_mutex_lock(&registry_lock);
}

static void in_parent(void)
{
    pthread_mutex_unlock(&registry_lock);
}

/* What another thread may have been changing is abandoned, not freed. Closing the mark keeps a
 * worker that outlives its parent from making the session look alive. */
static void in_child(void)
{
    for (fm_sink *sink = registry; sink; sink = sink->next) {
        if (sink->open)
            fm_file_close(&sink->open->store.mark);
        sink->open = NULL;
        sink->pool = (fm_pool){0};
        sink->diagnostics = (fm_sink_diagnostics){0};
        pthread_mutex_init(&sink->control, NULL);
        sink->monitor = (fm_monitor){0};
    }
    pthread_mutex_unlock(&registry_lock);
}

static void watch_forks(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}

fm_sink_config fm_sink_defaults(const char *directory)
{
    return (fm_sink_config){
        .directory = directory,
        .flush_events = 50,
        .flush_ns = 2 * FM_SECOND,
        .rollover_bytes = 64 * FM_MIB,
        .rollover_events = 10000,
        .retention = {.max_bytes = 512 * FM_MIB},
        .write_rollups = true,
        .rollup_window_ns = 60 * FM_SECOND,
        .buffer_bytes = 64 * FM_MIB,
        .backoff_ns = FM_SECOND,
        .backoff_max_ns = 60 * FM_SECOND,
    };
}

/* Takes in how a piece of work on the files went. Needs the monitor. */
static int account(fm_sink *sink, const fm_sink_store *store, int rc)
{
    fm_sink_diagnostics *all = &sink->diagnostics;
    all->rollover_count = store->of.rollover_count;
    all->pruned_segment_count = store->of.pruned_segment_count;
    all->pruned_bytes = store->of.pruned_bytes;
    all->final_retained_files = store->of.final_retained_files;
    all->final_retained_bytes = store->of.final_retained_bytes;
    all->consecutive_failures = rc < 0 ? all->consecutive_failures + 1 : 0;
    if (rc == 0)
        return 0;
    all->failure_count++;
    snprintf(all->last_error, sizeof all->last_error, "%s", fm_error_message());
    return FM_EOUTPUT;
}

int fm_sink_open(fm_sink **out, const fm_sink_config *config)
{
    const int64_t limits[] = {config->flush_events,     config->flush_ns,
                              config->rollover_bytes,   config->rollover_events,
                              config->rollup_window_ns, config->buffer_bytes,
                              config->backoff_ns,       config->backoff_max_ns};
    for (size_t i = 0; i < FM_COUNT(limits); i++)
        if (limits[i] <= 0 || limits[i] > FM_BYTES_MAX)
            return fm_fail(FM_EINVALID, "a sink's limits must be positive, and under 2^60");
    FM_TRY(fm_directory_create(config->directory));
    fm_sink *sink = calloc(1, sizeof *sink);
    if (!sink)
        return fm_fail_memory();
    /* Absolute, because the job may change its directory. */
    if (!realpath(config->directory, sink->directory) || access(sink->directory, W_OK) < 0) {
        int rc = fm_fail_errno(FM_EOUTPUT, "cannot write in %s", config->directory);
        free(sink);
        return rc;
    }
    sink->config = *config;
    sink->config.directory = sink->directory;
    pthread_mutex_init(&sink->control, NULL);
    fm_sink_store store = {.config = &sink->config, .mark = -1};
    account(sink, &store, fm_sink_store_recover(&store));

    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&registry_lock);
    sink->next = registry;
    registry = *out = sink;
    pthread_mutex_unlock(&registry_lock);
    return 0;
}

static void take_queue(writer *w)
{
    fm_monitor_lock(&w->sink->monitor);
    if (!w->held.size) {
        fm_buf empty = w->held;
        w->held = w->queue;
        w->queue = empty;
    } else {
        fm_buf_add(&w->held, w->queue.data, w->queue.size);
    }
    if (!w->held.failed) {
        fm_buf_clear(&w->queue);
        w->queued = 0;
    }
    w->held.failed = false;
    w->due = FM_NEVER;
    fm_monitor_unlock(&w->sink->monitor);
}

/* Drops the written bytes, and returns how many events they were. */
static int64_t release(fm_buf *held, size_t done)
{
    int64_t events = 0;
    for (const char *at = held->data; done && (at = memchr(at, '\n', done - (at - held->data)));
         at++)
        events++;
    if (done)
        memmove(held->data, held->data + done, held->size - done);
    held->size -= done;
    return events;
}

/* Syncing and rewriting the manifest cost more than a batch, so unasked they are done only now and
 * then. */
static bool should_publish(const fm_sink_store *store, bool asked)
{
    const fm_sink_config *config = store->config;
    return store->stale &&
           (asked || store->full || fm_clock_steady() - store->published >= config->flush_ns ||
            (config->retention.max_bytes > 0 &&
             store->of.final_retained_bytes > config->retention.max_bytes));
}

static int drain(writer *w, bool asked)
{
    fm_sink *sink = w->sink;
    pthread_mutex_lock(&w->disk);
    take_queue(w);
    size_t done = 0;
    int rc = w->store.published ? 0 : fm_sink_store_recover(&w->store);
    rc = rc < 0 ? rc : fm_sink_store_write(&done, &w->store, w->held.data, w->held.size);
    if (rc == 0 && should_publish(&w->store, asked))
        rc = fm_sink_store_publish(&w->store);
    int64_t events = release(&w->held, done), now = fm_clock_steady();

    fm_monitor_lock(&sink->monitor);
    w->events -= events;
    w->bytes -= (int64_t)done;
    rc = account(sink, &w->store, rc);
    int64_t pause = sink->config.backoff_ns;
    for (int64_t i = 1; i < sink->diagnostics.consecutive_failures && pause < FM_BYTES_MAX; i++)
        pause *= 2;
    w->retry = rc < 0 ? now + FM_MIN(pause, sink->config.backoff_max_ns) : 0;
    if (w->store.stale || w->queued)
        w->due = FM_MIN(w->due, now + sink->config.flush_ns);
    if (rc < 0)
        fm_monitor_wake(&sink->monitor);
    fm_monitor_unlock(&sink->monitor);
    pthread_mutex_unlock(&w->disk);
    return rc;
}

/* When to write next. Needs the monitor. */
static int64_t deadline(const writer *w)
{
    const fm_sink_config *config = &w->sink->config;
    if (w->retry)
        return w->retry;
    bool many =
        w->queued >= config->flush_events || (int64_t)w->queue.size > config->buffer_bytes / 2;
    return many ? 0 : w->due;
}

static void *write_in_background(void *argument)
{
    writer *w = argument;
    fm_monitor *monitor = &w->sink->monitor;
    fm_monitor_lock(monitor);
    while (!w->stopping) {
        if (deadline(w) > fm_clock_steady()) {
            fm_monitor_wait(monitor, deadline(w));
            continue;
        }
        fm_monitor_unlock(monitor);
        drain(w, false);
        fm_monitor_lock(monitor);
    }
    fm_monitor_unlock(monitor);
    return NULL;
}

/* Needs the monitor, and no open session. It does not touch the disk. */
static int begin(fm_sink *sink, fm_telemetry_session session)
{
    session.status = FM_RUNNING;
    session.ended_at_ns = FM_UNKNOWN;
    FM_TRY(fm_telemetry_session_keep(&session, &sink->pool));
    writer *w = malloc(sizeof *w);
    if (!w)
        return fm_fail_memory();
    *w = (writer){
        .sink = sink,
        .session = session,
        .due = FM_NEVER,
        .disk = PTHREAD_MUTEX_INITIALIZER,
        .store = {.config = &sink->config, .session = session, .mark = -1, .of = sink->diagnostics},
    };
    int rc = fm_thread_start(&w->thread, "floodmark-sink", write_in_background, w);
    if (rc < 0)
        free(w);
    else
        sink->open = w;
    return rc;
}

/* Begins a session for an event, which may be NULL, that came with none open. */
static int begin_unasked(fm_sink *sink, const char *id, const fm_telemetry_event *event)
{
    fm_name host = fm_host_name(), fresh = fm_unique_id();
    fm_telemetry_session session = {
        .session_id = id ? id : fresh.text,
        .started_at_ns = event ? event->timestamp_ns : fm_clock_wall(),
        .host = event && event->host ? event->host : host.text,
        .pid = event ? event->pid : getpid(),
        .job_id = event ? event->job_id : NULL,
        .rank = event ? event->rank : 0,
        .local_rank = event ? event->local_rank : 0,
        .world_size = event ? event->world_size : 1,
        .source = "stormlog.telemetry_sink",
    };
    return begin(sink, session);
}

/* Needs the monitor. Either `event` or `line` is given. 1 if the thread should be woken. */
static int enqueue(fm_sink *sink, const char *id, const fm_telemetry_event *event, const char *line)
{
    if (!sink->open)
        FM_TRY(begin_unasked(sink, id, event));
    writer *w = sink->open;
    if (id && strcmp(id, w->session.session_id) != 0)
        return fm_fail(FM_EINVALID,
                       "the record's session_id %s does not match the sink's open session, %s", id,
                       w->session.session_id);
    size_t before = w->queue.size;
    int64_t was = deadline(w);
    if (event) {
        fm_telemetry_event own = *event;
        own.session_id = w->session.session_id;
        fm_telemetry_json(&w->queue, &own, FM_TELEMETRY_SORTED);
    } else {
        fm_buf_text(&w->queue, line);
    }
    fm_buf_add(&w->queue, "\n", 1);
    int64_t size = (int64_t)(w->queue.size - before);
    if (w->queue.failed || w->bytes + size > sink->config.buffer_bytes ||
        size >= (int64_t)FM_JSON_SIZE_MAX) {
        w->queue.size = before;
        w->queue.failed = false;
        w->lost = true;
        sink->diagnostics.dropped_events++;
        sink->diagnostics.dropped_bytes += size;
        return 0;
    }
    w->events++;
    w->bytes += size;
    if (!w->queued++)
        w->due = FM_MIN(w->due, fm_clock_steady() + sink->config.flush_ns);
    return deadline(w) < was;
}

static int append(fm_sink *sink, const char *id, const fm_telemetry_event *event, const char *line)
{
    fm_monitor_lock(&sink->monitor);
    int rc = enqueue(sink, id, event, line);
    fm_monitor_unlock(&sink->monitor);
    if (rc > 0)
        fm_monitor_wake(&sink->monitor);
    return FM_MIN(rc, 0);
}

int fm_sink_append(fm_sink *sink, const fm_telemetry_event *event)
{
    return append(sink, event->session_id, event, NULL);
}

int fm_sink_append_line(fm_sink *sink, const char *session_id, const char *line)
{
    if (strchr(line, '\n'))
        return fm_fail(FM_EINVALID, "a record must be on one line");
    return append(sink, session_id, NULL, line);
}

fm_sink_slack fm_sink_slack_now(fm_sink *sink)
{
    fm_sink_slack slack = {0};
    fm_monitor_lock(&sink->monitor);
    const writer *w = sink->open;
    /* With nothing queued, the next event starts the clock. */
    if (w && w->queued && !w->retry) {
        int64_t size = (int64_t)w->queue.size;
        int64_t fit = (sink->config.buffer_bytes / 2 - size) / (size / w->queued);
        slack = (fm_sink_slack){FM_MIN(sink->config.flush_events - w->queued, fit), w->due};
    }
    fm_monitor_unlock(&sink->monitor);
    return slack;
}

static int flush(fm_sink *sink, bool only_due)
{
    pthread_mutex_lock(&sink->control);
    fm_monitor_lock(&sink->monitor);
    writer *w = sink->open;
    /* The thread may just have taken the batch that is due: then this waits for it. */
    bool wanted = w && (!only_due || deadline(w) <= fm_clock_steady() ||
                        (!w->retry && (w->events > w->queued || !w->queued)));
    fm_monitor_unlock(&sink->monitor);
    int rc = wanted ? drain(w, true) : 0;
    pthread_mutex_unlock(&sink->control);
    return rc;
}

int fm_sink_flush(fm_sink *sink)
{
    return flush(sink, false);
}

int fm_sink_flush_due(fm_sink *sink)
{
    return flush(sink, true);
}

/* Ends a session that appends can no longer reach. */
static int finish(writer *w, fm_status status)
{
    fm_sink *sink = w->sink;
    pthread_join(w->thread, NULL);
    int drained = drain(w, false);
    int rc = fm_sink_store_end(&w->store, w->lost || w->events ? FM_INCOMPLETE : status);
    fm_monitor_lock(&sink->monitor);
    sink->diagnostics.dropped_events += w->events;
    sink->diagnostics.dropped_bytes += w->bytes;
    rc = account(sink, &w->store, rc);
    if (drained < 0 && w->events)
        rc = fm_fail(FM_EOUTPUT, "%s", sink->diagnostics.last_error);
    fm_monitor_unlock(&sink->monitor);
    pthread_mutex_destroy(&w->disk);
    fm_buf_free(&w->queue);
    fm_buf_free(&w->held);
    free(w);
    return rc;
}

int fm_sink_close(fm_sink *sink, fm_status status)
{
    pthread_mutex_lock(&sink->control);
    fm_monitor_lock(&sink->monitor);
    writer *w = sink->open;
    sink->open = NULL;
    if (w)
        w->stopping = true;
    fm_monitor_wake(&sink->monitor);
    fm_monitor_unlock(&sink->monitor);
    int rc = w ? finish(w, status) : 0;
    pthread_mutex_unlock(&sink->control);
    return rc;
}

int fm_sink_start(fm_sink *sink, const fm_telemetry_session *session)
{
    fm_telemetry_session open;
    if (fm_sink_session(&open, sink) && strcmp(open.session_id, session->session_id) != 0)
        fm_sink_close(sink, FM_INTERRUPTED);
    fm_monitor_lock(&sink->monitor);
    int rc = sink->open ? 0 : begin(sink, *session);
    fm_monitor_unlock(&sink->monitor);
    if (rc == 0)
        fm_sink_flush(sink);
    return rc;
}

bool fm_sink_session(fm_telemetry_session *out, fm_sink *sink)
{
    fm_monitor_lock(&sink->monitor);
    bool open = sink->open;
    if (open)
        *out = sink->open->session;
    fm_monitor_unlock(&sink->monitor);
    return open;
}

void fm_sink_diagnose(fm_sink_diagnostics *out, fm_sink *sink)
{
    fm_monitor_lock(&sink->monitor);
    *out = sink->diagnostics;
    out->buffered_events = sink->open ? sink->open->events : 0;
    out->buffered_bytes = sink->open ? sink->open->bytes : 0;
    fm_monitor_unlock(&sink->monitor);
}

void fm_sink_free(fm_sink *sink)
{
    if (!sink)
        return;
    fm_sink_close(sink, FM_INTERRUPTED);
    pthread_mutex_lock(&registry_lock);
    fm_sink **link = &registry;
    while (*link != sink)
        link = &(*link)->next;
    *link = sink->next;
    pthread_mutex_unlock(&registry_lock);
    pthread_mutex_destroy(&sink->control);
    fm_pool_free(&sink->pool);
    free(sink);
}
