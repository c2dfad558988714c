/* Finding a job's new processes by their parents' pids.
 *
 * Not every kernel lists a process's children, and listing /proc costs more the more the machine
 * runs. But pids are handed out in order and /proc/loadavg has the latest, so most ticks *probe*
 * only the new ones. A *sweep* of /proc follows a burst or a wrap, and runs now and then for what
 * a probe cannot see.
 */
#include <string.h>

#include "record/survey_tree.h"

enum {
    PROBE_MAX = 256,
    /* A process may be judged just as its parent dies, so one verdict is not trusted. */
    VERDICTS_NEEDED = 2,
    /* Routine sweeps are this many times their own cost apart. */
    SWEEP_SPACING = 10000,
    /* Where the kernel starts again when it runs out of pids. */
    PID_AFTER_WRAP = 300,
};
#define SWEEP_PERIOD (2 * FM_SECOND)

typedef struct candidate {
    int pid;
    fm_proc_stat stat;
} candidate;
typedef FM_VEC(candidate) candidates;

static int64_t read_last_pid(fm_tree *tree)
{
    fm_pseudo_read(&tree->text, tree->keep_open ? &tree->loadavg_fd : NULL, "%s/loadavg",
                   tree->roots->proc);
    const char *last = strrchr(fm_buf_string(&tree->text), ' ');
    int64_t pid = last ? fm_pseudo_number(last + 1) : FM_UNKNOWN;
    return pid > 0 && pid < INT_MAX ? pid : FM_UNKNOWN;
}

/* FM_EINPUT if the process could not be looked at for now. */
static int consider(candidates *out, fm_tree *tree, int pid)
{
    candidate found = {.pid = pid};
    if (pid == tree->options.exclude_pid || fm_tree_find(tree, pid))
        return 0;
    errno = 0;
    if (fm_tree_stat(&found.stat, tree, NULL, pid) < 0)
        return errno == EMFILE || errno == ENFILE || errno == ENOMEM ? FM_EINPUT : 0;
    return found.stat.is_thread ? 0 : FM_PUSH(out, found);
}

/* For two pids that were handed out within one clock tick. They are close together unless a wrap
 * lies between them. */
static bool was_taken_after(int pid, int other)
{
    int low = FM_MIN(pid, other);
    bool wrapped = low >= PID_AFTER_WRAP && low < FM_MAX(pid, other) / 2;
    return wrapped ? pid < other : pid > other;
}

static bool belongs(const fm_tree *tree, const candidate *process)
{
    const fm_member *parent = fm_tree_find(tree, process->stat.parent);
    if (parent)
        return process->stat.started >= parent->stat.started;
    /* The reaper may have had children before the job, such as a shell's `tee`. */
    return tree->options.reaper_pid && process->stat.parent == tree->options.reaper_pid &&
           (process->stat.started > tree->root_started ||
            (process->stat.started == tree->root_started &&
             was_taken_after(process->pid, tree->options.root_pid)));
}

/* Repeats, because after a wrap a child's pid is below its parent's. */
static int admit(fm_tree *tree, candidates *found)
{
    for (bool again = true; again;) {
        again = false;
        FM_EACH (process, found) {
            if (process->pid && belongs(tree, process)) {
                FM_TRY(fm_tree_add(tree, process->pid, &process->stat));
                process->pid = 0;
                again = true;
            }
        }
    }
    return 0;
}

static int sweep(candidates *out, fm_tree *tree)
{
    fm_proc_entries all = {0};
    fm_map strangers = {0};
    int rc = fm_proc_list(&all, "%s", tree->roots->proc);
    if (rc < 0 && fm_tree_spare_descriptors(tree))
        rc = fm_proc_list(&all, "%s", tree->roots->proc);
    for (size_t i = 0; rc == 0 && i < all.count; i++) {
        int pid = all.items[i].number;
        if (fm_tree_find(tree, pid))
            continue;
        uint64_t key = fm_map_pair((uint32_t)pid, (uint32_t)all.items[i].inode);
        uint32_t verdicts = fm_map_get(&tree->strangers, key);
        verdicts = verdicts == FM_NONE ? 0 : verdicts;
        if (verdicts < VERDICTS_NEEDED) {
            rc = consider(out, tree, pid);
            verdicts++;
        }
        if (rc == 0)
            rc = fm_map_put(&strangers, key, verdicts);
    }
    FM_RELEASE(&all);
    fm_map_free(rc == 0 ? &tree->strangers : &strangers);
    if (rc == 0)
        tree->strangers = strangers;
    return rc;
}

int fm_tree_search(fm_tree *tree, int64_t now, bool thorough)
{
    if (tree->options.root_only || !tree->options.root_pid) {
        tree->sweep_owed = false;
        return 0;
    }
    /* A pid is taken a moment before its process shows, so each is probed on two ticks. */
    int64_t last = read_last_pid(tree), from = tree->probed_pid;
    bool probing = fm_known(last) && from > 0 && last >= from && last - from <= PROBE_MAX;
    tree->sweep_owed |= !probing;
    tree->probed_pid = probing ? tree->last_pid : last;
    tree->last_pid = last;
    bool sweeping = thorough || ((tree->sweep_owed || now >= tree->sweep_at) &&
                                 fm_budget_allows(&tree->budget, now));
    candidates found = {0};
    int rc = 0;
    if (sweeping) {
        int64_t start = fm_budget_clock();
        rc = sweep(&found, tree);
        int64_t cost = fm_budget_clock() - start;
        fm_budget_spend(&tree->budget, now, cost);
        tree->sweep_at = now + FM_MIN(FM_MAX(SWEEP_PERIOD, cost * SWEEP_SPACING), 30 * FM_SECOND);
        tree->sweep_owed = false;
    }
    for (int64_t pid = from + 1; probing && !sweeping && rc == 0 && pid <= last; pid++)
        if (!tree->real || fm_proc_may_exist((int)pid))
            rc = consider(&found, tree, (int)pid);
    int admitted = admit(tree, &found);
    FM_RELEASE(&found);
    tree->sweep_owed |= rc < 0 || admitted < 0;
    return rc == FM_ENOMEM ? rc : admitted;
}
