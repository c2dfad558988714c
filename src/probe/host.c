#include "probe/host.h"

#include <sys/resource.h>

#include "base/clock.h"
#include "probe/tracer.h"

/* Reading the limits takes two system calls, and a job can lower them at any time. */
#define SAMPLES_PER_LIMIT_CHECK 16

uint64_t fm_host_filter[FM_FILTER_SLOTS / 64];
/* How many blocks hold each of its bits. A count that reaches its maximum stays there. */
static uint8_t filter_counts[FM_FILTER_SLOTS];

static void set_count(size_t slot, int count)
{
    uint64_t bit = UINT64_C(1) << slot % 64;
    filter_counts[slot] = (uint8_t)count;
    if (count)
        __atomic_fetch_or(&fm_host_filter[slot / 64], bit, __ATOMIC_RELAXED);
    else
        __atomic_fetch_and(&fm_host_filter[slot / 64], ~bit, __ATOMIC_RELAXED);
}

static void add_to_filter(const void *block, int change)
{
    size_t slot = fm_host_slot(block);
    if (filter_counts[slot] < UINT8_MAX)
        set_count(slot, filter_counts[slot] + change);
}

void fm_host_pin(const void *block)
{
    set_count(fm_host_slot(block), UINT8_MAX);
}

static void check_every_request(void)
{
    __atomic_store_n(&fm_host.unchecked_below, 0, __ATOMIC_RELAXED);
}

void fm_host_check_limits(void)
{
    struct rlimit space, data;
    if (fm_host.unchecked_below && getrlimit(RLIMIT_AS, &space) == 0 &&
        getrlimit(RLIMIT_DATA, &data) == 0 &&
        (space.rlim_cur != RLIM_INFINITY || data.rlim_cur != RLIM_INFINITY))
        check_every_request();
}

void fm_host_reseed(void)
{
    fm_thread.random = fm_table_mix((uint64_t)fm_clock_steady() ^ (uintptr_t)&fm_thread << 20) | 1;
    fm_thread.countdown = fm_sample_gap(&fm_thread.random);
}

bool fm_host_sample(void)
{
    if (!fm_host.sampling) {
        fm_thread.countdown = FM_SAMPLE_MEAN_BYTES;
        return false;
    }
    if (!fm_thread.random) {
        /* A new thread's countdown began at zero, not at a gap. */
        int64_t spent = fm_thread.countdown;
        fm_host_reseed();
        if ((fm_thread.countdown += spent) >= 0)
            return false;
    }
    fm_thread.countdown = fm_sample_gap(&fm_thread.random);
    if (fm_thread.random % SAMPLES_PER_LIMIT_CHECK == 0)
        fm_host_check_limits();
    return true;
}

static void count_free(fm_tracer *tracer, const void *block, uint64_t held)
{
    add_to_filter(block, -1);
    fm_writer_change(&tracer->writer, fm_block_site(held), -fm_block_bytes(held), (uintptr_t)block);
}

static void count_block(fm_tracer *tracer, const void *block, uint32_t site, int64_t bytes)
{
    uint64_t *slot =
        bytes <= FM_BLOCK_BYTES_MAX ? fm_table_claim(&tracer->host_blocks, (uintptr_t)block) : NULL;
    if (!slot) {
        fm_writer_flag(&tracer->writer, FM_LEDGER_BLOCKS_FULL);
        return;
    }
    if (*slot) /* freed behind our back, as by a library loaded with RTLD_DEEPBIND */
        count_free(tracer, block, *slot);
    *slot = fm_block_pack(site, bytes);
    add_to_filter(block, 1);
    fm_writer_change(&tracer->writer, site, bytes, (uintptr_t)block);
}

void fm_host_record(void *block, size_t size, uintptr_t caller)
{
    fm_visit visit;
    if (fm_thread.role == FM_ROLE_AGENT || !fm_tracer_enter(&visit))
        return;
    bool sampled = size < FM_EXACT_BYTES;
    fm_origin origin = {FM_LEDGER_HOST, sampled ? FM_LEDGER_SITE_SAMPLED : 0, caller, 0};
    count_block(visit.tracer, block, fm_tracer_site(&visit, origin),
                sampled ? fm_sample_weight(size) : (int64_t)size);
    fm_tracer_leave(&visit);
}

/* Whether this is the C++ runtime asking again for a `new` whose refusal is recorded. */
static bool is_retry(uintptr_t caller)
{
    const uintptr_t operator_length = 192; /* each is a short loop around one call */
    return caller - fm_thread.retrier < operator_length ||
           (fm_library_holds(&fm_host.library, fm_thread.retrier) &&
            fm_library_holds(&fm_host.library, caller));
}

void fm_host_refuse(size_t size, uintptr_t caller)
{
    fm_visit visit;
    if (fm_thread.role == FM_ROLE_AGENT || !fm_tracer_enter(&visit))
        return;
    check_every_request();
    if (!is_retry(caller)) {
        fm_origin origin = {.space = FM_LEDGER_HOST, .caller = caller};
        fm_writer_refuse(&visit.tracer->writer, fm_tracer_site(&visit, origin), size);
    }
    fm_tracer_leave(&visit);
}

uint64_t fm_host_retire(void *block)
{
    fm_visit visit;
    uint64_t held = 0;
    if (!block || !fm_tracer_enter(&visit))
        return 0;
    if (fm_table_take(&held, &visit.tracer->host_blocks, (uintptr_t)block))
        count_free(visit.tracer, block, held);
    fm_tracer_leave(&visit);
    return held;
}

void fm_host_restore(void *block, uint64_t retired)
{
    fm_visit visit;
    if (!retired || !fm_tracer_enter(&visit))
        return;
    count_block(visit.tracer, block, fm_block_site(retired), fm_block_bytes(retired));
    fm_tracer_leave(&visit);
}
