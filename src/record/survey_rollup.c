#include "record/survey_rollup.h"

#include "collect/budget.h"
#include "record/survey_skim.h"
#include "record/survey_worker.h"

struct fm_rollup {
    fm_worker worker;
    fm_roots roots;
    bool busy;
    fm_rollup_round round;
};

static void run(void *state)
{
    fm_rollup *rollup = state;
    fm_monitor *monitor = &rollup->worker.monitor;
    fm_buf text = {0};
    fm_monitor_lock(monitor);
    while (!rollup->worker.stopping) {
        if (!rollup->busy) {
            fm_monitor_wait(monitor, FM_NEVER);
            continue;
        }
        int64_t start = fm_budget_clock();
        fm_rollup_round *round = &rollup->round;
        fm_monitor_unlock(monitor);
        round->skim = round->skim && fm_skim_read(round, &text, &rollup->roots);
        fm_monitor_lock(monitor);
        for (size_t i = 0; !round->skim && i < round->items.count && !rollup->worker.stopping;
             i++) {
            fm_rollup_item *item = &round->items.items[i];
            fm_monitor_unlock(monitor);
            item->rc = fm_smaps_read(&item->smaps, &text, &rollup->roots, item->reader);
            fm_monitor_lock(monitor);
        }
        round->cost = fm_budget_clock() - start;
        rollup->busy = false;
    }
    fm_monitor_unlock(monitor);
    fm_buf_free(&text);
}

static void release(void *state)
{
    fm_rollup *rollup = state;
    FM_RELEASE(&rollup->round.items);
    free(rollup);
}

int fm_rollup_open(fm_rollup **out, const fm_roots *roots)
{
    fm_rollup *rollup = *out = calloc(1, sizeof *rollup);
    if (!rollup)
        return fm_fail_memory();
    rollup->roots = *roots;
    fm_worker_init(&rollup->worker, run, release, rollup);
    return 0;
}

void fm_rollup_free(fm_rollup *rollup)
{
    if (rollup)
        fm_worker_free(&rollup->worker);
}

fm_rollup_round *fm_rollup_take(fm_rollup *rollup)
{
    fm_monitor_lock(&rollup->worker.monitor);
    bool busy = rollup->busy;
    fm_monitor_unlock(&rollup->worker.monitor);
    return busy ? NULL : &rollup->round;
}

int fm_rollup_begin(fm_rollup *rollup)
{
    FM_TRY(fm_worker_start(&rollup->worker, "floodmark-pss"));
    fm_monitor_lock(&rollup->worker.monitor);
    rollup->busy = true;
    fm_monitor_wake(&rollup->worker.monitor);
    fm_monitor_unlock(&rollup->worker.monitor);
    return 0;
}
