#include "record/survey_limits.h"

#include <stdlib.h>

#include "collect/machine.h"

#define LIMIT_PERIOD (3 * FM_SECOND)
#define PRESSURE_PERIOD (500 * FM_MILLISECOND)
#define SHM_PERIOD (190 * FM_MILLISECOND)

void fm_limits_count_kills(fm_survey_host *host, fm_limits *limits)
{
    int64_t counter = fm_cgroup_oom_kills(&limits->cgroup, &limits->text);
    if (!fm_known(counter))
        return;
    int64_t rise = fm_known(limits->kills_counter) ? counter - limits->kills_counter : 0;
    host->oom_kills = fm_add_known(host->oom_kills, FM_MAX(rise, 0));
    limits->kills_counter = counter;
}

static void read_limit(fm_survey_host *host, fm_limits *limits, int pid)
{
    fm_limits_count_kills(host, limits);
    if (pid >= 0 && fm_cgroup_follow(&limits->cgroup, &limits->text, limits->roots, pid)) {
        limits->kills_counter = FM_UNKNOWN;
        fm_limits_count_kills(host, limits);
    }
    int level;
    int64_t limit = fm_cgroup_limit(&level, &limits->cgroup, &limits->text);
    int64_t machine = fm_machine_memory(&limits->text, limits->roots).limit;
    /* A cgroup is often removed with its job, and the limit that the job had is the one to keep. */
    if (!fm_known(limit) && (pid < 0 || !fm_known(machine)) && fm_known(host->limit))
        return;
    host->limit_is_cgroup = fm_known(limit) && (!fm_known(machine) || limit <= machine);
    host->limit = host->limit_is_cgroup ? limit : machine;
    limits->level = level;
}

void fm_limits_open(fm_limits *out, fm_survey_host *host, const fm_roots *roots, int pid)
{
    *out = (fm_limits){
        .roots = roots,
        .kills_counter = FM_UNKNOWN,
        .budget = {.share = 0.001, .burst = 20 * FM_MILLISECOND},
    };
    host->limit = host->everyone = host->oom_kills = FM_UNKNOWN;
    read_limit(host, out, pid);
}

void fm_limits_update(fm_survey_host *host, fm_limits *limits, int pid, int64_t now, bool thorough)
{
    /* While /dev/shm is moving, it may fill and empty within one period. */
    if (thorough || now - limits->shm_at >= SHM_PERIOD || now < limits->shm_busy_until) {
        fm_capacity shm = fm_machine_shm(limits->roots);
        if (limits->shm_at && shm.used != host->shm_used)
            limits->shm_busy_until = now + LIMIT_PERIOD;
        host->shm_used = shm.used;
        host->shm_limit = shm.limit;
        limits->shm_at = now;
    }
    bool moved = llabs(host->used - limits->used_then) > host->limit / 128;
    bool due = moved || now - limits->pressure_at >= PRESSURE_PERIOD;
    if (!thorough && !(due && fm_budget_allows(&limits->budget, now)))
        return;
    int64_t start = fm_budget_clock();
    if (thorough || now - limits->limit_at >= LIMIT_PERIOD) {
        read_limit(host, limits, pid);
        limits->limit_at = now;
    }
    host->everyone = host->limit_is_cgroup
                         ? fm_cgroup_used(&limits->cgroup, &limits->text, limits->level)
                         : fm_machine_memory(&limits->text, limits->roots).used;
    limits->anonymous = host->limit_is_cgroup ? FM_UNKNOWN : fm_machine_anonymous(&limits->text);
    limits->pressure_at = now;
    limits->used_then = host->used;
    fm_budget_spend(&limits->budget, now, fm_budget_clock() - start);
}

void fm_limits_free(fm_limits *limits)
{
    fm_buf_free(&limits->text);
}
