/* Makes a job of the digest's members: which belong, in what order, and on what clock. */
#include <string.h>

#include "analyzer/digest.h"
#include "model/clocks.h"
#include "model/phases.h"

enum {
    CLOCK_SPANS = 512
};

static int order(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int by_time(const void *left, const void *right)
{
    return order(*(const int64_t *)left, *(const int64_t *)right);
}

static int by_rank(const void *left, const void *right)
{
    const fm_digest_member *a = left, *b = right;
    return a->rank != b->rank ? order(a->rank, b->rank) : order(b->first, a->first);
}

/* Job ids are reused, and often absent, so a session's time counts too. */
static bool ran_with(const fm_digest_member *other, const fm_digest_member *chosen)
{
    if (other->job_id != chosen->job_id || other->world_size != chosen->world_size)
        return false;
    return chosen->job_id || (other->first <= chosen->last && chosen->first <= other->last);
}

int fm_digest_select(fm_digest *digest, const char *session_id, bool join)
{
    FM_TRY(fm_pool_keep(&session_id, &digest->pool, session_id));
    FM_SORT(&digest->members, by_rank);
    const fm_digest_member *chosen = NULL;
    FM_EACH (member, &digest->members) {
        member->in_job = member->session_id == session_id;
        chosen = member->in_job ? member : chosen;
    }
    fm_digest_member *members = digest->members.items;
    for (size_t i = 0; join && chosen && i < digest->members.count;) {
        fm_digest_member *best = NULL;
        bool present = false;
        for (int64_t rank = members[i].rank; i < digest->members.count && members[i].rank == rank;
             i++) {
            present |= members[i].in_job;
            if (ran_with(&members[i], chosen) && (!best || llabs(members[i].first - chosen->first) <
                                                               llabs(best->first - chosen->first)))
                best = &members[i];
        }
        if (best && !present)
            best->in_job = true;
    }
    FM_EACH (member, &digest->members)
        if (!member->in_job)
            fm_digest_member_free(member);
    FM_KEEP(member, &digest->members, member->in_job);
    return 0;
}

static int put_in_order(fm_digest_member *member)
{
    FM_EACH (device, &member->devices) {
        bool sorted = true;
        for (size_t i = 1; i < device->samples.count; i++)
            sorted &= device->samples.items[i - 1].time <= device->samples.items[i].time;
        if (!sorted)
            FM_SORT(&device->samples, by_time);
    }
    FM_SORT(&member->markers, by_time);
    FM_SORT(&member->origins, by_time);
    return fm_span_rows_pair(&member->spans, member->last);
}

/* Counts samples by a key, to find the commonest. */
typedef struct tally {
    fm_map index;
    FM_VEC(int64_t) counts;
    int64_t most;
} tally;

static int vote(bool *leads, tally *votes, uint64_t key, int64_t count)
{
    uint32_t at = fm_map_get(&votes->index, key);
    if (at == FM_NONE) {
        at = (uint32_t)votes->counts.count;
        FM_TRY(fm_map_put(&votes->index, key, at));
    }
    FM_TRY(FM_EXTEND(&votes->counts, (size_t)at + 1));
    votes->counts.items[at] += count;
    *leads = votes->counts.items[at] > votes->most;
    votes->most = FM_MAX(votes->most, votes->counts.items[at]);
    return 0;
}

static int find_job(fm_digest *digest, tally *jobs, tally *sizes)
{
    bool leads;
    FM_EACH (member, &digest->members) {
        if (!member->job_id || !member->sample_count)
            continue;
        FM_TRY(vote(&leads, jobs, (uintptr_t)member->job_id, member->sample_count));
        digest->job_id = leads ? member->job_id : digest->job_id;
    }
    digest->job_count = jobs->counts.count;
    int64_t highest = -1;
    FM_EACH (member, &digest->members) {
        member->in_job =
            member->sample_count && (digest->job_count < 2 || member->job_id == digest->job_id);
        if (!member->in_job)
            continue;
        FM_TRY(vote(&leads, sizes, (uint64_t)member->world_size, member->sample_count));
        digest->world_size = leads ? member->world_size : digest->world_size;
        digest->rank_count += member->rank != highest;
        highest = member->rank;
    }
    digest->world_size = FM_MAX(digest->world_size, highest + 1);
    return 0;
}

/* Adds as much of a session as fm_clocks_align() reads. */
static int add_outline(fm_job *job, const fm_digest_member *member)
{
    fm_session *session;
    FM_TRY(fm_session_create(&session, 0));
    /* Not fm_job_add(), which orders by time: the lowest rank's clock is the job's. */
    if (FM_PUSH(&job->sessions, session) < 0) {
        fm_session_free(session);
        return FM_ENOMEM;
    }
    session->host = member->host;
    session->status = FM_COMPLETED;
    session->start_unix_ns = member->first;
    session->duration = member->last - member->first;
    FM_EACH (span, &member->spans) {
        if (span->entry || session->spans.count == CLOCK_SPANS)
            continue;
        fm_span outline = {.start = span->start - member->first, .end = span->end - member->first};
        FM_TRY(fm_session_phase(&outline.phase, session, FM_NONE, span->path));
        FM_TRY(FM_PUSH(&session->spans, outline));
    }
    return 0;
}

/* Each host's lowest rank stands for it. */
static int align(fm_digest *digest, fm_job *job, fm_map *hosts)
{
    FM_EACH (member, &digest->members) {
        if (!member->in_job || fm_map_get(hosts, (uintptr_t)member->host) != FM_NONE)
            continue;
        FM_TRY(fm_map_put(hosts, (uintptr_t)member->host, (uint32_t)job->sessions.count));
        FM_TRY(add_outline(job, member));
    }
    fm_alignment *clocks = calloc(job->sessions.count + 1, sizeof *clocks);
    int rc = clocks ? fm_clocks_align(clocks, job) : fm_fail_memory();
    FM_EACH (member, &digest->members) {
        if (rc < 0 || !member->in_job)
            continue;
        const fm_alignment *clock = &clocks[fm_map_get(hosts, (uintptr_t)member->host)];
        member->skew = clock->skew;
        member->doubt = clock->doubt;
    }
    free(clocks);
    return rc;
}

int fm_digest_finish(fm_digest *digest)
{
    FM_SORT(&digest->members, by_rank);
    FM_EACH (member, &digest->members)
        FM_TRY(put_in_order(member));
    tally votes[2] = {0};
    fm_job job = {0};
    fm_map hosts = {0};
    int rc = find_job(digest, &votes[0], &votes[1]);
    rc = rc < 0 ? rc : align(digest, &job, &hosts);
    for (size_t i = 0; i < FM_COUNT(votes); i++) {
        fm_map_free(&votes[i].index);
        FM_RELEASE(&votes[i].counts);
    }
    fm_job_free(&job);
    fm_map_free(&hosts);
    return rc;
}
