#include "record/levels.h"

#include <string.h>

#include "model/readings.h"

struct fm_levels_holder {
    uint32_t process, space;
    int64_t used;
};

static int put(fm_recording *recording, uint32_t space, fm_level level, fm_reading reading)
{
    return fm_encoder_level(recording->encoder, fm_gauge_key(false, space, level), reading.value,
                            reading.high);
}

static fm_reading steady(int64_t value)
{
    return (fm_reading){value, value};
}

static int describe(fm_recording *recording, uint32_t index, int64_t limit, uint32_t flags)
{
    fm_space *space = &recording->session->spaces.items[index];
    limit = fm_known(limit) ? limit : space->limit;
    if (space->limit == limit && space->flags == flags)
        return 0;
    space->limit = limit;
    space->flags = flags;
    return fm_encoder_touch(recording->encoder, FM_RECORD_SPACE, index);
}

static const fm_account *find_account(const fm_books *books, uint32_t space, bool mapped)
{
    FM_EACH (account, &books->accounts)
        if (account->space == space && account->mapped == mapped)
            return account;
    return NULL;
}

static int host_levels(fm_levels *levels, const fm_books *books, fm_recording *recording)
{
    const fm_survey_host *host = &recording->view->host;
    uint32_t space = recording->host;
    /* High-water marks that come at an exit have no time, so they count only as a missed peak. */
    int64_t mark = levels->used_floor - 1;
    levels->used_floor = 0;
    FM_EACH (tenant, &books->tenants)
        if ((*tenant)->ending && !(*tenant)->view->process.forked)
            mark = FM_MAX(mark, (*tenant)->view->process.exit_rss_high);
    fm_reading used = {host->used, host->used_high};
    if (mark - mark / 100 > recording->session->spaces.items[space].levels[FM_USED].peak)
        used.high = FM_MAX(used.high, mark);
    /* A job that ended before it was ever measured used an unknown amount, not none. */
    if (used.high <= 0 && !fm_known(recording->session->spaces.items[space].levels[FM_USED].peak))
        used = FM_NO_READING;
    FM_TRY(put(recording, space, FM_USED, used));
    FM_TRY(put(recording, space, FM_EVERYONE, steady(host->everyone)));
    if (fm_known(host->limit))
        FM_TRY(describe(recording, space, host->limit,
                        host->limit_is_cgroup ? FM_SPACE_CGROUP_LIMIT : 0));

    const fm_account *heap = find_account(books, space, false);
    const fm_account *mapped = find_account(books, space, true);
    if (!heap || !mapped)
        return 0;
    fm_reading reserved = {fm_add_known(heap->allocated.value, mapped->allocated.value),
                           FM_MAX(fm_add_known(heap->allocated.high, mapped->least),
                                  fm_add_known(mapped->allocated.high, heap->least))};
    return put(recording, space, FM_RESERVED, reserved);
}

/* /dev/shm belongs to the whole machine, so it becomes a space only when it grows or is full,
 * or is small enough to be why a job with workers failed. */
static int shm_levels(fm_levels *levels, fm_recording *recording)
{
    const fm_survey_host *host = &recording->view->host;
    if (!levels->shm) {
        if (!fm_known(host->shm_used))
            return 0;
        if (!levels->shm_least || host->shm_used < levels->shm_least)
            levels->shm_least = host->shm_used + 1;
        bool full = host->shm_limit > 0 && host->shm_used >= host->shm_limit / 10 * 9;
        bool suspect = levels->failed && recording->session->most_processes > 1 &&
                       host->shm_limit > 0 && host->shm_limit <= FM_GIB;
        if (!full && !suspect && host->shm_used - levels->shm_least + 1 < FM_MIB)
            return 0;
        FM_TRY(fm_session_space(&levels->shm, recording->session, FM_SPACE_SHM, "shm"));
        levels->shm++;
    }
    FM_TRY(describe(recording, levels->shm - 1, host->shm_limit, FM_SPACE_WHOLE_DEVICE));
    return put(recording, levels->shm - 1, FM_USED, steady(host->shm_used));
}

static int gpu_shares(fm_levels *levels, const fm_roster *roster, const fm_survey_gpu *gpu,
                      uint32_t space)
{
    for (size_t i = 0; i < gpu->share_count; i++) {
        const fm_member *member = fm_roster_find(roster, gpu->shares[i].pid);
        if (!member || member->process == FM_NONE)
            continue;
        struct fm_levels_holder now = {member->process, space, gpu->shares[i].used};
        bool listed = false;
        FM_EACH (holder, &levels->holders) {
            if (holder->process == now.process && holder->space == space) {
                *holder = now;
                listed = true;
            }
        }
        if (!listed)
            FM_TRY(FM_PUSH(&levels->holders, now));
    }
    return 0;
}

/* Keeps the least that the driver has charged beyond the pool. Its reading may be old, so it counts
 * only while the pool is at its largest: then it can err only low. */
static void learn_context(int64_t *context, const fm_survey_gpu *gpu, const fm_account *account,
                          const fm_space *space)
{
    int64_t beyond = gpu->used - account->reserved.high;
    if (gpu->basis == FM_SURVEY_EXACT && beyond > 0 && (!*context || beyond < *context) &&
        account->reserved.value >= space->levels[FM_RESERVED].peak)
        *context = beyond;
}

static int gpu_levels(fm_levels *levels, const fm_books *books, const fm_roster *roster,
                      fm_recording *recording, size_t index)
{
    const fm_survey_gpu *gpu = &recording->view->gpus[index];
    bool has_space = index < recording->gpu_spaces.count && recording->gpu_spaces.items[index];
    if (!gpu->in_use && !has_space)
        return 0;
    uint32_t space;
    FM_TRY(fm_recording_gpu(&space, recording, index));

    /* A label stays once any reading has needed it. */
    uint32_t flags = recording->session->spaces.items[space].flags |
                     (gpu->unified ? FM_SPACE_UNIFIED : 0) | (gpu->lost ? FM_SPACE_LOST : 0);
    if (gpu->used > 0 && gpu->basis != FM_SURVEY_EXACT)
        flags |= gpu->basis == FM_SURVEY_INFERRED ? FM_SPACE_USED_INFERRED : FM_SPACE_WHOLE_DEVICE;
    FM_TRY(describe(recording, space, gpu->limit, flags));

    /* The driver charges at least the pool and a context, though it may be read too seldom to show
     * it. */
    const fm_account *account = find_account(books, space, false);
    int64_t pool = account ? account->reserved.high : FM_UNKNOWN;
    pool = fm_known(gpu->limit) && pool > gpu->limit ? FM_UNKNOWN : pool;
    FM_TRY(FM_EXTEND(&levels->contexts, index + 1));
    if (pool > 0) {
        int64_t *context = &levels->contexts.items[index];
        learn_context(context, gpu, account, &recording->session->spaces.items[space]);
        pool = fm_known(gpu->limit) ? FM_MIN(pool + *context, gpu->limit) : pool + *context;
    }
    fm_reading used = steady(gpu->used), everyone = steady(gpu->everyone);
    used.high = fm_known(used.value) ? FM_MAX(used.value, pool) : FM_UNKNOWN;
    everyone.high = fm_known(everyone.value) ? FM_MAX(everyone.value, used.high) : FM_UNKNOWN;
    FM_TRY(put(recording, space, FM_USED, used));
    FM_TRY(put(recording, space, FM_EVERYONE, everyone));
    FM_EACH (holder, &levels->holders)
        if (holder->space == space)
            holder->used = fm_known(gpu->used) ? 0 : FM_UNKNOWN;
    return gpu_shares(levels, roster, gpu, space);
}

/* Says why no driver lists a GPU, once that is settled or the job is over. */
static int explain_no_gpu(fm_levels *levels, fm_recording *recording)
{
    const fm_survey_view *view = recording->view;
    if (levels->gpus_explained || !(view->gpus_settled || levels->ended))
        return 0;
    levels->gpus_explained = true;
    if (view->gpu_count)
        return 0;
    const char *reason = view->no_gpu_reason ? view->no_gpu_reason : FM_DRIVER_HUNG;
    if (strcmp(reason, FM_DRIVER_HUNG) == 0)
        return fm_session_note(recording->session, true, FM_NOTE_NO_READINGS "%s.", reason);
    /* The job may have a GPU all the same, now or later: see fm_remarks_gather(). */
    return fm_session_note(recording->session, false, FM_NOTE_NO_GPU "%s.", reason);
}

int fm_levels_update(fm_levels *levels, const fm_books *books, const fm_roster *roster,
                     fm_recording *recording)
{
    const fm_survey_view *view = recording->view;
    FM_EACH (account, &books->accounts) {
        /* On the host, nothing at all means that the probe saw nothing, as in `env -i`. */
        if (!account->mapped && (account->peak || account->space != recording->host))
            FM_TRY(put(recording, account->space, FM_ALLOCATED, account->allocated));
        if (account->space != recording->host)
            FM_TRY(put(recording, account->space, FM_RESERVED, account->reserved));
    }
    FM_TRY(host_levels(levels, books, recording));
    FM_TRY(shm_levels(levels, recording));
    for (size_t i = 0; i < view->gpu_count; i++)
        FM_TRY(gpu_levels(levels, books, roster, recording, i));

    size_t kept = 0;
    FM_EACH (holder, &levels->holders) {
        FM_TRY(fm_recording_share(recording, holder->process, holder->space, FM_USED,
                                  steady(holder->used)));
        if (holder->used > 0)
            levels->holders.items[kept++] = *holder;
    }
    levels->holders.count = kept;
    return explain_no_gpu(levels, recording);
}

void fm_levels_free(fm_levels *levels)
{
    FM_RELEASE(&levels->holders);
    FM_RELEASE(&levels->contexts);
}
