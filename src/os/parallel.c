#include "os/parallel.h"

#include <sched.h>
#include <stdatomic.h>

#include "base/units.h"
#include "os/thread.h"

enum {
    MOST_THREADS = 8
}; /* a login node is shared */

typedef struct queue {
    atomic_size_t next;
    size_t count;
    void (*work)(size_t index, void *context);
    void *context;
} queue;

static void *drain(void *argument)
{
    queue *shared = argument;
    for (size_t index; (index = atomic_fetch_add(&shared->next, 1)) < shared->count;)
        shared->work(index, shared->context);
    return NULL;
}

void fm_parallel_for(size_t count, void (*work)(size_t index, void *context), void *context)
{
    queue shared = {0, count, work, context};
    cpu_set_t allowed;
    size_t cores = sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : (size_t)CPU_COUNT(&allowed);
    pthread_t threads[MOST_THREADS];
    size_t started = 0;
    while (started + 1 < FM_MIN(FM_MIN(cores, count), MOST_THREADS) &&
           fm_thread_start(&threads[started], "fm-worker", drain, &shared) == 0)
        started++;
    drain(&shared);
    while (started)
        pthread_join(threads[--started], NULL);
}
