#include "record/store.h"

#include "base/units.h"
#include "os/thread.h"
#include "record/segments.h"

#define SEGMENT_SIZE (2 * FM_MIB)
#define QUEUE_LIMIT (4 * FM_MIB)
#define RETRY_AFTER FM_SECOND

struct fm_store {
    fm_monitor monitor;
    pthread_t thread;
    fm_segments segments; /* the thread's own */

    /* Under the monitor. `tail` continues the open segment, and `head` begins the next. */
    fm_buf tail, head;
    bool busy, stopping, stopped, abandoned;
    bool broken; /* the open segment lacks something, so nothing more may be appended to it */
    char cause[512];

    /* The sampling thread's own. */
    int64_t segment_size, written, restatement_size, retry_at;
};

static void release(fm_store *store)
{
    fm_buf_free(&store->tail);
    fm_buf_free(&store->head);
    free(store);
}

static void break_off(fm_store *store, const char *cause)
{
    store->broken = true;
    snprintf(store->cause, sizeof store->cause, "%s", cause);
}

/* Called and returns locked. */
static void write_queued(fm_store *store)
{
    fm_buf tail = store->tail, head = store->head;
    store->tail = store->head = (fm_buf){0};
    store->busy = true;
    fm_monitor_unlock(&store->monitor);
    int rc = tail.size ? fm_segments_append(&store->segments, tail.data, tail.size) : 0;
    if (head.size)
        rc = fm_segments_begin(&store->segments, head.data, head.size);
    fm_monitor_lock(&store->monitor);
    store->busy = false;
    if (rc < 0) {
        fm_buf_clear(&store->tail);
        break_off(store, fm_error_message());
    } else if (head.size && !store->broken) {
        store->cause[0] = '\0';
    }
    fm_buf_free(&tail);
    fm_buf_free(&head);
    fm_monitor_wake(&store->monitor);
}

static void *run(void *argument)
{
    fm_store *store = argument;
    fm_monitor_lock(&store->monitor);
    while (store->tail.size || store->head.size || !store->stopping) {
        if (store->tail.size || store->head.size)
            write_queued(store);
        else
            fm_monitor_wait(&store->monitor, FM_NEVER);
    }
    fm_monitor_unlock(&store->monitor);
    fm_segments_free(&store->segments);

    fm_monitor_lock(&store->monitor);
    store->stopped = true;
    bool abandoned = store->abandoned;
    fm_monitor_wake(&store->monitor);
    fm_monitor_unlock(&store->monitor);
    if (abandoned)
        release(store);
    return NULL;
}

int fm_store_open(fm_store **out, const char *directory, int64_t max_bytes, int presence)
{
    fm_store *store = calloc(1, sizeof *store);
    if (!store)
        return fm_fail_memory();
    store->broken = true;
    store->segment_size = FM_MIN(SEGMENT_SIZE, max_bytes / 8);
    int rc = fm_segments_init(&store->segments, directory, max_bytes);
    store->segments.presence = presence;
    if (rc == 0)
        rc = fm_thread_start(&store->thread, "fm-store", run, store);
    if (rc < 0)
        release(store);
    *out = rc < 0 ? NULL : store;
    return rc;
}

bool fm_store_wants_restatement(fm_store *store, int64_t now)
{
    fm_monitor_lock(&store->monitor);
    bool broken = store->broken, idle = !store->busy && !store->head.size;
    fm_monitor_unlock(&store->monitor);
    if (!broken) /* Restating must not take most of the disk, however many sites there are. */
        return store->written >= FM_MAX(store->segment_size, 2 * store->restatement_size);
    if (!idle || now < store->retry_at)
        return false;
    store->retry_at = now + RETRY_AFTER;
    return true;
}

void fm_store_put(fm_store *store, const fm_buf *blocks, bool begins)
{
    store->written += (int64_t)blocks->size;
    if (begins)
        store->written = store->restatement_size = (int64_t)blocks->size;

    fm_monitor_lock(&store->monitor);
    fm_buf *queue = begins || store->head.size ? &store->head : &store->tail;
    if (begins)
        store->broken = false;
    else if ((int64_t)queue->size > QUEUE_LIMIT + store->restatement_size)
        break_off(store, "the disk has stalled");
    if (!store->broken)
        fm_buf_add(queue, blocks->data, blocks->size);
    if (queue->failed) {
        queue->failed = false;
        break_off(store, "out of memory");
    }
    /* In this order, or the thread wakes only to wait for the lock. */
    fm_monitor_unlock(&store->monitor);
    fm_monitor_wake(&store->monitor);
}

bool fm_store_overspends(const fm_store *store)
{
    return fm_segment_room(store->restatement_size) > store->segments.max_bytes;
}

int fm_store_status(fm_store *store)
{
    fm_monitor_lock(&store->monitor);
    int rc = store->cause[0] ? fm_fail(FM_EOUTPUT, "%s", store->cause) : 0;
    fm_monitor_unlock(&store->monitor);
    return rc;
}

int fm_store_drain(fm_store *store, int64_t deadline)
{
    fm_monitor_lock(&store->monitor);
    bool in_time = true;
    while (in_time && (store->busy || store->tail.size || store->head.size))
        in_time = fm_monitor_wait(&store->monitor, deadline);
    fm_monitor_unlock(&store->monitor);
    return in_time ? fm_store_status(store) : fm_fail(FM_EOUTPUT, "the disk has stalled");
}

int fm_store_settle(fm_store *store)
{
    int rc = fm_store_drain(store, FM_NEVER);
    fm_segments_settle(&store->segments); /* the thread is idle until this one puts more */
    return rc;
}

void fm_store_free(fm_store *store, int64_t deadline)
{
    if (!store)
        return;
    pthread_t thread = store->thread;
    fm_monitor_lock(&store->monitor);
    store->stopping = true;
    fm_monitor_wake(&store->monitor);
    while (!store->stopped && fm_monitor_wait(&store->monitor, deadline)) {
    }
    bool abandoned = store->abandoned = !store->stopped;
    fm_monitor_unlock(&store->monitor);
    if (abandoned) {
        pthread_detach(thread);
        return;
    }
    pthread_join(thread, NULL);
    release(store);
}
