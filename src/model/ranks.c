#include "model/ranks.h"

#include <string.h>

#include "model/readings.h"

const fm_gauge *fm_rank_gauge(const fm_rank *rank, uint32_t space, fm_level level)
{
    const fm_session *session = rank->session;
    const fm_gauge *gauge = NULL;
    if (space == FM_NONE)
        return NULL;
    /* Other tools' files have one process to a session, and give only the space's levels. */
    if (!session->shares.count && session->processes.count == 1)
        gauge = &session->spaces.items[space].levels[level];
    FM_EACH (share, &session->shares)
        if (share->process == rank->process && share->space == space)
            gauge = &share->levels[level];
    return gauge && fm_known(gauge->peak) ? gauge : NULL;
}

uint32_t fm_rank_space(const fm_rank *rank, fm_space_kind kind)
{
    const fm_space *spaces = rank->session->spaces.items;
    if (rank->space != FM_NONE && spaces[rank->space].kind == kind)
        return rank->space;
    for (uint32_t i = 0; kind == FM_SPACE_HOST && i < rank->session->spaces.count; i++)
        if (spaces[i].kind == kind)
            return i;
    return FM_NONE;
}

uint64_t fm_space_identity(const fm_session *session, uint32_t space)
{
    const fm_space *found = &session->spaces.items[space];
    const char *name = found->uuid ? found->uuid : found->name;
    uint64_t host =
        session->host ? fm_map_hash(session->host, strlen(session->host), 0) : (uintptr_t)session;
    uint64_t parts[] = {host, fm_map_hash(name, strlen(name), 0)};
    return fm_map_hash(parts, sizeof parts, 0);
}

static int64_t peak_in(const fm_rank *rank, uint32_t space)
{
    for (int level = FM_USED; level >= FM_ALLOCATED; level--) {
        const fm_gauge *gauge = fm_rank_gauge(rank, space, level);
        if (gauge && gauge->peak > 0)
            return gauge->peak;
    }
    return FM_UNKNOWN;
}

/* The driver is read too seldom to see a brief peak of one process, but the allocator's is exact.
 */
static int64_t peak_on_card(const fm_rank *rank)
{
    const fm_space *card = &rank->session->spaces.items[rank->space];
    const fm_gauge *pool = fm_rank_gauge(rank, rank->space, FM_RESERVED);
    bool alone = !(card->flags & FM_SPACE_WHOLE_DEVICE);
    FM_EACH (share, &rank->session->shares)
        alone &= share->space != rank->space || share->process == rank->process;
    return FM_MAX(pool ? pool->peak : FM_UNKNOWN, alone ? card->levels[FM_USED].peak : FM_UNKNOWN);
}

static bool is_only_card(const fm_session *session, const fm_share *share)
{
    FM_EACH (other, &session->shares)
        if (other->process == share->process && other->space != share->space &&
            session->spaces.items[other->space].kind == FM_SPACE_GPU &&
            other->levels[FM_ALLOCATED].peak > 0)
            return false;
    return true;
}

/* Whether another rank has as many tensors there, or a fair part of that and no other card. */
static bool is_anothers(const fm_rank *rank, uint32_t space, int64_t tensors)
{
    const fm_session *session = rank->session;
    FM_EACH (share, &session->shares) {
        if (share->space != space || share->process == FM_NONE ||
            share->levels[FM_ALLOCATED].peak < (tensors + 7) / 8)
            continue;
        int other = session->processes.items[share->process].rank;
        if (fm_known(other) && other != rank->rank &&
            (share->levels[FM_ALLOCATED].peak >= tensors || is_only_card(session, share)))
            return true;
    }
    return false;
}

/* Tensors decide, since a stray context can outweigh a small model. A checkpoint that is loaded
 * onto the card that saved it can outweigh the model too, so they count less on another rank's. */
static int64_t claim_to(const fm_rank *rank, uint32_t space)
{
    const fm_gauge *tensors = fm_rank_gauge(rank, space, FM_ALLOCATED);
    if (!tensors || tensors->peak <= 0)
        return 0;
    return is_anothers(rank, space, tensors->peak) ? (tensors->peak + 7) / 8 : tensors->peak;
}

static void measure(fm_rank *rank)
{
    const fm_session *session = rank->session;
    int64_t best[3] = {FM_UNKNOWN, FM_UNKNOWN, FM_UNKNOWN};
    for (uint32_t i = 0; i < session->spaces.count; i++) {
        int64_t weight[3] = {session->spaces.items[i].kind == FM_SPACE_GPU, claim_to(rank, i),
                             peak_in(rank, i)};
        int at = weight[0] != best[0] ? 0 : weight[1] != best[1] ? 1 : 2;
        if (fm_known(weight[2]) && weight[at] > best[at]) {
            memcpy(best, weight, sizeof best);
            rank->space = i;
            rank->peak = weight[2];
        }
    }
    if (rank->space == FM_NONE)
        return;
    const fm_space *space = &session->spaces.items[rank->space];
    /* Its part of `used` has the libraries if it happens to be the one charged for them. */
    if (space->kind == FM_SPACE_HOST)
        rank->peak = FM_MAX(rank->peak, session->processes.items[rank->process].resident);
    else
        rank->peak = FM_MAX(rank->peak, peak_on_card(rank));
    int64_t fullest = FM_MAX(fm_space_peak(space), space->levels[FM_EVERYONE].peak);
    if (fm_known(space->limit))
        rank->headroom = FM_MAX(space->limit - FM_MAX(fullest, rank->peak), 0);
}

/* Ranks in one space have the same room, whichever of their recorders saw it at its fullest. Each
 * task may have a cgroup of its own, though. */
static int share_headroom(fm_ranks *ranks)
{
    fm_map tightest = {0};
    int rc = 0;
    for (int pass = 0; pass < 2; pass++) {
        FM_EACH (rank, &ranks->list) {
            if (rc < 0 || !fm_known(rank->headroom) ||
                (rank->session->spaces.items[rank->space].flags & FM_SPACE_CGROUP_LIMIT))
                continue;
            uint64_t key = fm_space_identity(rank->session, rank->space);
            uint32_t other = fm_map_get(&tightest, key);
            if (other == FM_NONE || rank->headroom < ranks->list.items[other].headroom)
                rc = fm_map_put(&tightest, key, (uint32_t)(rank - ranks->list.items));
            else
                rank->headroom = ranks->list.items[other].headroom;
        }
    }
    fm_map_free(&tightest);
    return rc;
}

typedef struct standing {
    int64_t weight; /* the most that it used anywhere */
    bool on_gpu, excluded;
} standing;

static bool is_launcher(const char *command)
{
    return command && (strstr(command, "torchrun") || strstr(command, "torch.distributed."));
}

static int rule_out(standing *all, const fm_session *session)
{
    const fm_process *processes = session->processes.items;
    fm_map by_pid = {0};
    int rc = 0;
    FM_EACH (share, &session->shares) {
        for (int level = 0; share->process != FM_NONE && level < FM_LEVELS; level++) {
            standing *own = &all[share->process];
            own->weight = FM_MAX(own->weight, share->levels[level].peak);
            own->on_gpu |= share->levels[level].peak > 0 &&
                           session->spaces.items[share->space].kind == FM_SPACE_GPU;
        }
    }
    for (uint32_t i = 0; i < session->processes.count && rc == 0; i++) {
        uint32_t parent = fm_map_get(&by_pid, (uint64_t)processes[i].parent_pid);
        rc = fm_known(processes[i].pid) ? fm_map_put(&by_pid, (uint64_t)processes[i].pid, i) : 0;
        if (parent == FM_NONE || !fm_known(processes[i].rank) || !fm_known(processes[parent].rank))
            continue;
        /* Under srun a launcher has a rank of its own. A far smaller parent is a wrapper script. */
        if (processes[parent].rank != processes[i].rank || is_launcher(processes[parent].command) ||
            (!processes[i].forked && all[parent].weight < all[i].weight / 4))
            all[parent].excluded |=
                !processes[i].forked || processes[parent].rank != processes[i].rank;
        else
            all[i].excluded = true;
    }
    fm_map_free(&by_pid);
    return rc;
}

static int gather_session(fm_ranks *out, const fm_session *session, size_t index)
{
    FM_VEC(standing) all = {0};
    FM_TRY(FM_EXTEND(&all, session->processes.count + 1));
    int rc = rule_out(all.items, session);
    size_t first = out->list.count;
    for (uint32_t i = 0; i < session->processes.count && rc == 0; i++) {
        int number = session->processes.items[i].rank;
        if (!fm_known(number) || all.items[i].excluded)
            continue;
        size_t at = first;
        while (at < out->list.count && out->list.items[at].rank != number)
            at++;
        if (at == out->list.count) {
            rc = FM_PUSH(&out->list,
                         (fm_rank){number, session, i, 0, FM_NONE, FM_UNKNOWN, FM_UNKNOWN, index});
            continue;
        }
        fm_rank *known = &out->list.items[at];
        const fm_process *earlier = &session->processes.items[known->process];
        int64_t weight = all.items[i].weight, before = all.items[known->process].weight;
        bool follows = fm_known(earlier->end) && earlier->end <= session->processes.items[i].start;
        /* A retry may stay far smaller than the attempt that leaked. */
        const char *command = session->processes.items[i].command;
        bool again = command && earlier->command && strcmp(command, earlier->command) == 0 &&
                     session->processes.items[i].parent_pid == earlier->parent_pid &&
                     !session->processes.items[i].forked;
        if (weight / 4 > before || (follows && (again || weight >= before / 4))) {
            known->restarts += weight / 4 <= before;
            /* An attempt that failed before it reached its card says nothing about the card. */
            if (all.items[i].on_gpu || !all.items[known->process].on_gpu)
                known->process = i;
        }
    }
    FM_RELEASE(&all);
    return rc;
}

static int by_rank(const void *left, const void *right)
{
    const fm_rank *a = left, *b = right;
    int64_t first = a->session->start_unix_ns, second = b->session->start_unix_ns;
    return a->rank != b->rank ? (a->rank > b->rank) - (a->rank < b->rank)
                              : (first > second) - (first < second);
}

int fm_ranks_gather(fm_ranks *out, const fm_job *job)
{
    FM_EACH (session, &job->sessions) {
        FM_TRY(gather_session(out, *session, (size_t)(session - job->sessions.items)));
        out->world_size = FM_MAX(out->world_size, (*session)->world_size);
    }
    FM_SORT(&out->list, by_rank);
    size_t kept = 0;
    FM_EACH (rank, &out->list) {
        fm_rank *last = kept ? &out->list.items[kept - 1] : NULL;
        if (last && last->rank == rank->rank) {
            rank->restarts += last->restarts + 1;
            kept--;
        }
        out->list.items[kept++] = *rank;
    }
    out->list.count = kept;

    FM_EACH (rank, &out->list)
        measure(rank);
    FM_TRY(share_headroom(out));
    FM_EACH (rank, &out->list) {
        out->world_size = FM_MAX(out->world_size, rank->rank + 1);
        const fm_rank *tightest = out->tightest;
        if (fm_known(rank->headroom) &&
            (!tightest || rank->headroom < tightest->headroom ||
             (rank->headroom == tightest->headroom && rank->peak > tightest->peak)))
            out->tightest = rank;
    }
    return 0;
}

void fm_ranks_free(fm_ranks *ranks)
{
    FM_RELEASE(&ranks->list);
    *ranks = (fm_ranks){0};
}
