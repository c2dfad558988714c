/* In a container a driver may list the host's pids, and one of those may equal an unrelated pid
 * here. So a listed pid is *local* only if the process of that pid has the driver open, and
 * *foreign* otherwise. Local pids give exact figures. Foreign ones are matched to the job by when
 * they appeared, how many they are and what the job knows from inside. Where that is ambiguous, or
 * the driver gives no sizes, the figure is the whole device's. */
#include "record/survey_claims.h"

#include <signal.h>

#include "base/units.h"
#include "collect/proc.h"
#include "collect/visibility.h"

/* What a process may have on a card beyond what its framework knows of: context and libraries. */
#define CONTEXT_MAX (2 * FM_GIB)
/* A smaller rise in a device's use is no new context. */
#define CONTEXT_MIN (16 * FM_MIB)
#define HOLDER_MAX_AGE (250 * FM_MILLISECOND)
/* A process may have the driver open for this many ticks before it is known as the job's. */
#define TICKS_TO_JOIN 2

typedef enum identity {
    LOCAL,
    FOREIGN,
    STRANGER, /* foreign, and there while none of the job had the driver open */
    MATCHED,  /* foreign, and taken for the process `serial` */
} identity;

typedef struct listed_pid {
    int pid;
    fm_gpu_vendor vendor;
    identity is;
    uint64_t serial, since; /* `since` is a tick */
    bool in_first_reading, present;
} listed_pid;

/* Whether a process of the job has a driver open, and which cards it may use. */
typedef struct holder {
    uint64_t serial;
    fm_gpu_vendor vendor;
    int64_t checked_at;
    bool holds;
    uint64_t visible; /* a bit for each device; those past 63 share the last */
} holder;

typedef struct history {
    bool seen, was_listed;
    fm_survey_basis basis;
    int64_t idle;       /* the device's use without the job */
    uint64_t idle_tick; /* when it was last at that level */
} history;

struct fm_evidence {
    const fm_roots *roots;
    bool host_pids, has_read;
    bool translates[FM_GPU_VENDORS];  /* the driver has listed a process of the job as ours */
    bool gives_sizes[FM_GPU_VENDORS]; /* and with more than 0 bytes */
    FM_VEC(listed_pid) pids;
    FM_VEC(holder) holders;
    FM_VEC(history) devices;
    fm_proc_entries descriptors;
    fm_buf text;

    /* For the length of a decision. */
    const fm_gpu_state *state;
    const fm_claimants *job;
    const fm_gpu_query *query;
};

static const fm_job_process *find_process(const fm_claimants *job, int pid, uint64_t serial)
{
    FM_EACH (process, &job->processes)
        if (process->pid == pid || process->serial == serial)
            return process;
    return NULL;
}

static listed_pid *find_listed(const fm_evidence *self, const fm_gpu_client *client)
{
    FM_EACH (listed, &self->pids)
        if (listed->pid == client->pid &&
            listed->vendor == self->state->devices.items[client->device].vendor)
            return listed;
    return NULL;
}

/* A process of the job that we may not look into is given the benefit of the doubt. */
static bool has_open(fm_evidence *self, int pid, const char *node, bool ours)
{
    int rc = fm_proc_descriptors(&self->descriptors, self->roots, pid, node);
    return rc == 0 ? self->descriptors.count > 0 : ours && rc != FM_EABSENT;
}

static uint64_t device_bit(size_t device)
{
    return (uint64_t)1 << FM_MIN(device, 63);
}

static holder check_holder(fm_evidence *self, const fm_job_process *process,
                           const fm_gpu_device *device)
{
    holder found = {process->serial, device->vendor, self->query->now, false, 0};
    found.holds = has_open(self, process->pid, device->node, true);
    if (found.holds) {
        fm_visible visible;
        fm_proc_environment(&self->text, self->roots, process->pid);
        fm_visible_list(&visible, &self->state->devices, device->vendor, fm_proc_variable,
                        &self->text);
        for (size_t i = 0; i < visible.count; i++)
            found.visible |= device_bit(visible.devices[i]);
    }
    return found;
}

static holder find_holder(fm_evidence *self, const fm_job_process *process,
                          const fm_gpu_device *device, bool afresh)
{
    FM_EACH (known, &self->holders) {
        if (known->serial != process->serial || known->vendor != device->vendor)
            continue;
        int64_t age = self->query->now - known->checked_at;
        if (age > HOLDER_MAX_AGE * (known->holds ? 8 : 1) ||
            (age && (self->query->thorough || (afresh && !known->holds))))
            *known = check_holder(self, process, device);
        return *known;
    }
    holder found = check_holder(self, process, device);
    (void)FM_PUSH(&self->holders, found); /* only a cache */
    return found;
}

static bool is_matched(const fm_evidence *self, uint64_t serial, size_t device)
{
    FM_EACH (client, &self->state->clients) {
        const listed_pid *listed = find_listed(self, client);
        if (listed && listed->is == MATCHED && listed->serial == serial &&
            (device == SIZE_MAX || client->device == device))
            return true;
    }
    return false;
}

/* How many unmatched processes of the job have the driver open and can see the device, or any for
 * SIZE_MAX. Forked children inherit the descriptors but seldom make a context, so they count only
 * where there is no other. */
static size_t count_holders(fm_evidence *self, const fm_gpu_device *device, size_t index,
                            bool afresh)
{
    size_t count = 0, forked = 0, matched = 0;
    FM_EACH (process, &self->job->processes) {
        holder found = find_holder(self, process, device, afresh);
        if (!found.holds || (index != SIZE_MAX && !(found.visible & device_bit(index))))
            continue;
        if (is_matched(self, process->serial, SIZE_MAX))
            matched++;
        else if (process->forked)
            forked++;
        else
            count++;
    }
    return count || matched ? count : forked;
}

static identity identify(fm_evidence *self, int pid, const fm_gpu_device *device)
{
    if (pid <= 0) /* a process that our namespace cannot name */
        return STRANGER;
    bool ours = find_process(self->job, pid, 0);
    if (!device->node || has_open(self, pid, device->node, ours))
        return LOCAL;
    /* Another user's process shows no descriptors, and under hidepid nothing at all. */
    bool exists = self->host_pids && !ours && (kill(pid, 0) == 0 || errno == EPERM);
    return exists ? LOCAL : FOREIGN;
}

static int learn_pids(fm_evidence *self)
{
    FM_EACH (listed, &self->pids)
        listed->present = false;
    FM_EACH (client, &self->state->clients) {
        const fm_gpu_device *device = &self->state->devices.items[client->device];
        listed_pid *listed = find_listed(self, client);
        if (!listed) {
            FM_TRY(FM_PUSH(&self->pids, (listed_pid){.pid = client->pid,
                                                     .vendor = device->vendor,
                                                     .is = identify(self, client->pid, device),
                                                     .since = self->job->tick,
                                                     .in_first_reading = !self->has_read}));
            listed = &self->pids.items[self->pids.count - 1];
        }
        listed->present = true;
        if (listed->is == FOREIGN &&
            (self->translates[device->vendor] ||
             (self->job->tick >= listed->since + TICKS_TO_JOIN && !self->job->hints.count &&
              !count_holders(self, device, SIZE_MAX, true))))
            listed->is = STRANGER;
    }
    /* A list that failed says nothing of who has gone. */
    bool complete = true;
    for (size_t i = 0; i < self->devices.count; i++)
        complete &= self->state->devices.items[i].listed || !self->devices.items[i].was_listed ||
                    self->state->devices.items[i].lost;
    size_t kept = 0;
    FM_EACH (listed, &self->pids)
        if (listed->present || !complete)
            self->pids.items[kept++] = *listed;
    self->pids.count = kept;
    kept = 0;
    FM_EACH (known, &self->holders)
        if (find_process(self->job, 0, known->serial))
            self->holders.items[kept++] = *known;
    self->holders.count = kept;
    return 0;
}

/* A pid that looks like the job's may be a clash while a foreign one could be the job's too. */
static void settle_namespace(fm_evidence *self, fm_gpu_vendor vendor)
{
    bool rival = false;
    FM_EACH (listed, &self->pids)
        rival |= listed->vendor == vendor && (listed->is == FOREIGN || listed->is == MATCHED);
    FM_EACH (listed, &self->pids) {
        if (listed->vendor != vendor || listed->is != LOCAL ||
            !find_process(self->job, listed->pid, 0))
            continue;
        if (rival && !self->host_pids && !self->translates[vendor])
            listed->is = FOREIGN;
        else
            self->translates[vendor] = true;
    }
    FM_EACH (listed, &self->pids)
        if (listed->vendor == vendor && self->translates[vendor] &&
            (listed->is == FOREIGN || listed->is == MATCHED))
            listed->is = STRANGER;
}

/* The unmatched foreign clients of a device with a size in [least, most]: their number, and the
 * largest. */
static size_t count_foreign(const fm_gpu_client **largest, const fm_evidence *self, size_t device,
                            int64_t least, int64_t most)
{
    size_t count = 0;
    FM_EACH (client, &self->state->clients) {
        if (client->device != device || client->used < least || client->used > most ||
            find_listed(self, client)->is != FOREIGN)
            continue;
        if (!count++ || client->used > (*largest)->used)
            *largest = client;
    }
    return count;
}

/* The hints for a device whose processes are unmatched: their number, the largest and the least. */
static size_t count_hints(const fm_job_hint **largest, int64_t *least, fm_evidence *self,
                          size_t device)
{
    size_t count = 0;
    FM_EACH (hint, &self->job->hints) {
        if (hint->device != device || is_matched(self, hint->serial, device))
            continue;
        /* A hint outlives its process by a tick. */
        const fm_job_process *process = find_process(self->job, 0, hint->serial);
        if (!process ||
            !find_holder(self, process, &self->state->devices.items[device], true).holds)
            continue;
        *least = count ? FM_MIN(*least, hint->bytes) : hint->bytes;
        if (!count++ || hint->bytes > (*largest)->bytes)
            *largest = hint;
    }
    return count;
}

/* Pairs processes with foreign pids, largest first, when just as many of those fit. False if a
 * process that is known to be on the device is left over. */
static bool match_hints(fm_evidence *self, size_t device)
{
    const fm_job_hint *hint = NULL;
    const fm_gpu_client *client = NULL;
    int64_t least = 0;
    for (size_t count; (count = count_hints(&hint, &least, self, device));) {
        least = FM_MAX(least, 1);
        if (count_foreign(&client, self, device, least, FM_BYTES_MAX) != count &&
            count_foreign(&client, self, device, least, hint->bytes + CONTEXT_MAX) != count)
            return false;
        if (client->used < hint->bytes)
            return false;
        listed_pid *listed = find_listed(self, client);
        listed->is = MATCHED;
        listed->serial = hint->serial;
    }
    return true;
}

/* Without hints, foreign pids are the job's if they came while it had the driver open, and there
 * are no more of them than it has such processes. */
static bool are_all_ours(fm_evidence *self, const fm_gpu_device *device)
{
    size_t count = 0;
    FM_EACH (listed, &self->pids) {
        if (listed->vendor != device->vendor || listed->is != FOREIGN)
            continue;
        if (listed->in_first_reading && !self->job->watched_from_start)
            return false;
        count++;
    }
    return count <= count_holders(self, device, SIZE_MAX, false);
}

/* Whether the device's use has risen, with no list to say why, while the job may be using it. */
static bool rose_unexplained(fm_evidence *self, size_t index)
{
    const fm_gpu_device *device = &self->state->devices.items[index];
    history *past = &self->devices.items[index];
    bool empty = true;
    FM_EACH (client, &self->state->clients)
        empty &= client->device != index;
    if (!device->node || !fm_known(device->used) || device->unified)
        return false;
    bool explained = device->listed && (!empty || self->translates[device->vendor]);
    if (!past->seen)
        past->idle = device->listed ? device->used : 0;
    if (!explained && device->used >= past->idle + CONTEXT_MIN) {
        if (count_holders(self, device, index, true))
            return true;
        if (self->job->tick < past->idle_tick + TICKS_TO_JOIN)
            return false;
        past->idle = device->used;
    }
    past->idle = explained ? device->used : FM_MIN(past->idle, device->used);
    past->idle_tick = self->job->tick;
    return false;
}

/* Sums the clients that are the job's. With `foreign_too`, those include every foreign one. */
static int sum_clients(fm_claim *claim, fm_claims *out, fm_evidence *self, size_t index,
                       bool foreign_too)
{
    fm_gpu_vendor vendor = self->state->devices.items[index].vendor;
    FM_EACH (client, &self->state->clients) {
        const listed_pid *listed = client->device == index ? find_listed(self, client) : NULL;
        if (!listed || listed->is == STRANGER)
            continue;
        const fm_job_process *owner =
            find_process(self->job, listed->is == LOCAL ? listed->pid : 0, listed->serial);
        if (!owner && !(listed->is == FOREIGN && foreign_too))
            continue;
        claim->in_use = true;
        self->gives_sizes[vendor] |= client->used > 0;
        bool sized = fm_known(client->used) && self->gives_sizes[vendor];
        claim->used =
            sized && fm_known(claim->used) ? fm_add_known(claim->used, client->used) : FM_UNKNOWN;
        if (listed->is != LOCAL)
            claim->basis = FM_SURVEY_INFERRED;
        if (owner && sized) {
            FM_TRY(FM_PUSH(&out->shares, (fm_survey_share){owner->pid, client->used}));
            claim->share_count++;
        }
    }
    return 0;
}

static int decide_device(fm_claim *claim, fm_claims *out, fm_evidence *self, size_t index)
{
    const fm_gpu_device *device = &self->state->devices.items[index];
    history *past = &self->devices.items[index];
    *claim = (fm_claim){.first_share = out->shares.count};
    /* A list that has worked before will work again: one failure is no reason to guess. */
    if (device->lost || (!device->listed && past->was_listed)) {
        claim->used = FM_UNKNOWN;
        return 0;
    }
    bool ambiguous = false, foreign_too = false;
    if (!self->translates[device->vendor] && device->node) {
        const fm_gpu_client *largest = NULL;
        bool left_over = !match_hints(self, index);
        bool unmatched = count_foreign(&largest, self, index, FM_UNKNOWN, FM_BYTES_MAX);
        /* A list that has shown the job, and has nobody left to be it, means that it has left. */
        ambiguous = left_over && (unmatched || !past->was_listed);
        if (!left_over && unmatched && count_holders(self, device, index, false)) {
            /* Processes that give hints are matched. One that gives none is not on the card. */
            foreign_too = !self->job->hints.count && are_all_ours(self, device);
            ambiguous = !self->job->hints.count && !foreign_too;
        }
    }
    FM_TRY(sum_clients(claim, out, self, index, foreign_too));
    ambiguous |= rose_unexplained(self, index);
    if (ambiguous || (claim->in_use && !self->gives_sizes[device->vendor] && device->node)) {
        /* On unified memory the device's total is the whole machine's. */
        *claim = (fm_claim){.in_use = true,
                            .used = device->unified ? FM_UNKNOWN : device->used,
                            .basis = FM_SURVEY_WHOLE_DEVICE};
    }
    bool weaker = claim->basis > past->basis;
    past->basis = claim->basis;
    if (weaker && !self->query->thorough)
        *claim = (fm_claim){.used = FM_UNKNOWN};
    past->was_listed |= device->listed && self->gives_sizes[device->vendor];
    past->seen |= fm_known(device->used);
    return 0;
}

int fm_claims_decide(fm_claims *out, fm_evidence *evidence, const fm_gpu_state *state,
                     const fm_claimants *job, const fm_gpu_query *query)
{
    evidence->state = state;
    evidence->job = job;
    evidence->query = query;
    out->shares.count = 0;
    FM_TRY(FM_EXTEND(&out->by_device, state->devices.count));
    FM_TRY(FM_EXTEND(&evidence->devices, state->devices.count));
    FM_TRY(learn_pids(evidence));
    evidence->has_read = true;
    for (fm_gpu_vendor vendor = FM_GPU_NVIDIA; vendor < FM_GPU_VENDORS; vendor++)
        settle_namespace(evidence, vendor);
    for (size_t i = 0; i < state->devices.count; i++)
        FM_TRY(decide_device(&out->by_device.items[i], out, evidence, i));
    return 0;
}

void fm_claims_free(fm_claims *claims)
{
    FM_RELEASE(&claims->by_device);
    FM_RELEASE(&claims->shares);
}

int fm_evidence_open(fm_evidence **out, const fm_roots *roots)
{
    if (!(*out = calloc(1, sizeof **out)))
        return fm_fail_memory();
    (*out)->roots = roots;
    (*out)->host_pids = fm_proc_has_host_pids(roots);
    return 0;
}

void fm_evidence_free(fm_evidence *evidence)
{
    if (!evidence)
        return;
    FM_RELEASE(&evidence->pids);
    FM_RELEASE(&evidence->holders);
    FM_RELEASE(&evidence->devices);
    FM_RELEASE(&evidence->descriptors);
    fm_buf_free(&evidence->text);
    free(evidence);
}
