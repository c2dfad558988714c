#include "record/survey_poller.h"

#include <string.h>

#include "collect/budget.h"
#include "record/survey_worker.h"

static const fm_gpu_source *const sources[] = {&fm_nvml_source, &fm_amdgpu_source,
                                               &fm_intel_source};

#define PERIOD_MIN (5 * FM_MILLISECOND)
#define READ_PATIENCE (2 * FM_SECOND)
/* Without persistence mode, NVML starts each card in turn. */
#define OPEN_PATIENCE (10 * FM_SECOND)

/* Evaluates to 0 or FM_ENOMEM. */
#define COPY(to, from)                                                                             \
    (FM_RESERVE(to, (from)->count + 1) < 0                                                         \
         ? FM_ENOMEM                                                                               \
         : (copy_items((to)->items, (from)->items, (from)->count * sizeof *(to)->items),           \
            (to)->count = (from)->count, 0))

struct fm_poller {
    fm_worker worker;
    fm_roots roots;
    int64_t period;

    /* Shared. */
    fm_claimants job;
    fm_gpu_reading reading;
    uint64_t refreshes_asked, refreshes_done;
    int64_t overdue_at; /* when the reading in progress counts as hung */
    bool idle_for_good; /* there is no GPU, and the thread has ended */
};

/* The thread's own. */
typedef struct session {
    void *drivers[FM_COUNT(sources)];
    fm_gpu_state state;
    fm_evidence *evidence;
    fm_claims claims;
    fm_claimants job;
    FM_VEC(int) pids;
} session;

static void copy_items(void *to, const void *from, size_t size)
{
    if (size)
        memcpy(to, from, size);
}

static int copy_job(fm_claimants *to, const fm_claimants *from)
{
    to->tick = from->tick;
    to->watched_from_start = from->watched_from_start;
    FM_TRY(COPY(&to->processes, &from->processes));
    return COPY(&to->hints, &from->hints);
}

static void free_job(fm_claimants *job)
{
    FM_RELEASE(&job->processes);
    FM_RELEASE(&job->hints);
}

/* All or nothing, so that the claims always fit the devices. */
static int copy_reading(fm_gpu_reading *to, const fm_gpu_devices *devices, const fm_claims *claims)
{
    FM_TRY(FM_RESERVE(&to->devices, devices->count + 1));
    FM_TRY(FM_RESERVE(&to->claims.by_device, claims->by_device.count + 1));
    FM_TRY(COPY(&to->claims.shares, &claims->shares));
    FM_TRY(COPY(&to->claims.by_device, &claims->by_device));
    return COPY(&to->devices, devices);
}

static void open_drivers(char *failure, size_t size, session *own, const fm_roots *roots)
{
    for (size_t i = 0; i < FM_COUNT(sources); i++) {
        int rc = sources[i]->open(&own->drivers[i], &own->state, roots);
        if (rc == 0)
            continue;
        if (rc != FM_EABSENT && !failure[0])
            snprintf(failure, size, "%s", fm_error_message());
        sources[i]->close(own->drivers[i]);
        own->drivers[i] = NULL;
    }
}

static int read_drivers(session *own, const fm_roots *roots, int64_t now, bool thorough)
{
    if (!own->evidence)
        FM_TRY(fm_evidence_open(&own->evidence, roots));
    own->pids.count = 0;
    FM_EACH (process, &own->job.processes)
        FM_TRY(FM_PUSH(&own->pids, process->pid));
    fm_gpu_query query = {own->pids.items, own->pids.count, now, thorough};
    for (size_t i = 0; i < FM_COUNT(sources); i++)
        if (own->drivers[i])
            FM_TRY(sources[i]->read(&own->state, own->drivers[i], &query));
    return fm_claims_decide(&own->claims, own->evidence, &own->state, &own->job, &query);
}

/* Called and left with the monitor locked. */
static void poll_until_stopped(fm_poller *poller, session *own)
{
    fm_monitor *monitor = &poller->worker.monitor;
    fm_budget budget = {.share = 0.003, .burst = 30 * FM_MILLISECOND};
    int64_t due = 0, duration = 0;
    /* A caller that ticks faster than the default has chosen to spend more. */
    budget.share *= FM_MAX((double)(50 * FM_MILLISECOND) / (double)poller->period, 1);
    while (!poller->worker.stopping && !poller->idle_for_good) {
        uint64_t asked = poller->refreshes_asked;
        bool thorough = asked > poller->refreshes_done;
        int64_t now = fm_clock_steady();
        if (!thorough && now < due) {
            fm_monitor_wait(monitor, due);
            continue;
        }
        if (!thorough && !fm_budget_allows(&budget, now) && duration) {
            due = now + poller->period;
            continue;
        }
        int rc = copy_job(&own->job, &poller->job);
        if (poller->reading.number)
            poller->overdue_at = FM_MIN(poller->overdue_at,
                                        now + FM_MIN(READ_PATIENCE + 2 * duration, OPEN_PATIENCE));
        fm_monitor_unlock(monitor);

        int64_t start = fm_budget_clock();
        if (rc == 0)
            rc = read_drivers(own, &poller->roots, now, thorough);
        fm_budget_spend(&budget, now, fm_budget_clock() - start);
        duration = fm_clock_steady() - now;
        /* A slow call may hold a lock that the job needs, so leave the driver alone for longer. */
        due = now + FM_MAX(poller->period, duration + FM_MIN(3 * duration, FM_SECOND));

        fm_monitor_lock(monitor);
        if (rc == 0 && copy_reading(&poller->reading, &own->state.devices, &own->claims) == 0) {
            poller->reading.number++;
            poller->overdue_at = FM_NEVER;
            poller->idle_for_good = !own->state.devices.count;
        }
        poller->refreshes_done = asked;
        fm_monitor_wake(monitor);
    }
}

static void run(void *state)
{
    fm_poller *poller = state;
    session own = {0};
    char failure[sizeof poller->reading.failure] = "";
    open_drivers(failure, sizeof failure, &own, &poller->roots);
    fm_monitor_lock(&poller->worker.monitor);
    memcpy(poller->reading.failure, failure, sizeof failure);
    poll_until_stopped(poller, &own);
    fm_monitor_unlock(&poller->worker.monitor);

    for (size_t i = 0; i < FM_COUNT(sources); i++)
        sources[i]->close(own.drivers[i]);
    fm_gpu_state_free(&own.state);
    fm_evidence_free(own.evidence);
    fm_claims_free(&own.claims);
    free_job(&own.job);
    FM_RELEASE(&own.pids);
}

void fm_gpu_reading_free(fm_gpu_reading *reading)
{
    FM_RELEASE(&reading->devices);
    fm_claims_free(&reading->claims);
}

static void release(void *state)
{
    fm_poller *poller = state;
    free_job(&poller->job);
    fm_gpu_reading_free(&poller->reading);
    free(poller);
}

int fm_poller_open(fm_poller **out, const fm_roots *roots, const fm_claimants *job,
                   int64_t interval)
{
    fm_poller *poller = *out = calloc(1, sizeof *poller);
    if (!poller)
        return fm_fail_memory();
    poller->roots = *roots;
    poller->period = interval > 0 ? FM_MAX(interval, PERIOD_MIN) : 50 * FM_MILLISECOND;
    /* A reading is used by the next tick, so at a slow tick rate it must not be a tick old. */
    poller->period = FM_MIN(poller->period, FM_SECOND);
    poller->overdue_at = fm_clock_steady() + OPEN_PATIENCE;
    fm_worker_init(&poller->worker, run, release, poller);
    FM_TRY(copy_job(&poller->job, job));
    return fm_worker_start(&poller->worker, "floodmark-gpu");
}

void fm_poller_free(fm_poller *poller)
{
    if (poller)
        fm_worker_free(&poller->worker);
}

int fm_poller_exchange(fm_gpu_reading *reading, fm_poller *poller, const fm_claimants *job,
                       int64_t now)
{
    fm_monitor_lock(&poller->worker.monitor);
    const fm_gpu_reading *latest = &poller->reading;
    int rc = poller->idle_for_good ? 0 : copy_job(&poller->job, job);
    if (rc == 0 && reading->number != latest->number &&
        (rc = copy_reading(reading, &latest->devices, &latest->claims)) == 0) {
        memcpy(reading->failure, latest->failure, sizeof reading->failure);
        reading->number = latest->number;
    }
    reading->stalled = now >= poller->overdue_at;
    fm_monitor_unlock(&poller->worker.monitor);
    return rc;
}

void fm_poller_refresh(fm_poller *poller, const fm_claimants *job, int64_t deadline)
{
    fm_monitor *monitor = &poller->worker.monitor;
    fm_monitor_lock(monitor);
    copy_job(&poller->job, job); /* without memory, the last tick's will do */
    uint64_t asked = ++poller->refreshes_asked;
    fm_monitor_wake(monitor);
    while (poller->refreshes_done < asked && !poller->idle_for_good &&
           fm_clock_steady() < poller->overdue_at &&
           fm_monitor_wait(monitor, FM_MIN(deadline, poller->overdue_at)))
        ;
    fm_monitor_unlock(monitor);
}
