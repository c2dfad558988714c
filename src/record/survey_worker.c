#include "record/survey_worker.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/units.h"

#define PATIENCE (100 * FM_MILLISECOND)

void fm_worker_init(fm_worker *worker, void (*run)(void *), void (*release)(void *), void *state)
{
    *worker = (fm_worker){.run = run, .release = release, .state = state};
}

static void destroy(fm_worker *worker)
{
    worker->release(worker->state);
}

static void *work(void *argument)
{
    fm_worker *worker = argument;
    worker->run(worker->state);
    fm_monitor_lock(&worker->monitor);
    worker->finished = true;
    bool abandoned = worker->abandoned;
    fm_monitor_wake(&worker->monitor);
    fm_monitor_unlock(&worker->monitor);
    if (abandoned)
        destroy(worker);
    return NULL;
}

int fm_worker_start(fm_worker *worker, const char *name)
{
    if (!worker->started)
        FM_TRY(fm_thread_start(&worker->thread, name, work, worker));
    worker->started = true;
    return 0;
}

void fm_worker_free(fm_worker *worker)
{
    if (worker->started) {
        pthread_t thread = worker->thread;
        int64_t deadline = fm_clock_steady() + PATIENCE;
        fm_monitor_lock(&worker->monitor);
        worker->stopping = true;
        fm_monitor_wake(&worker->monitor);
        while (!worker->finished && fm_monitor_wait(&worker->monitor, deadline))
            ;
        bool abandoned = worker->abandoned = !worker->finished;
        fm_monitor_unlock(&worker->monitor);
        if (abandoned) {
            pthread_detach(thread);
            return;
        }
        pthread_join(thread, NULL);
    }
    destroy(worker);
}
