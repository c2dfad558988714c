#include "record/survey_tree.h"

#include <string.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/launcher.h"
#include "os/file.h"

/* The kernel may reclaim pages from a process that neither runs nor faults. */
#define MEMORY_MAX_AGE (2 * FM_SECOND)
/* Below this interval, the lag of a process's CPU time would show. */
#define SKIP_INTERVAL_MIN (20 * FM_MILLISECOND)
/* A pass over the members that takes longer than this was held up. */
#define STALL (5 * FM_MILLISECOND)
#define STALL_EACH (FM_MILLISECOND / 10)

static void close_member(fm_member *member)
{
    fm_file_close(&member->stat_fd);
    fm_file_close(&member->status_fd);
}

bool fm_tree_spare_descriptors(fm_tree *tree)
{
    if ((errno != EMFILE && errno != ENFILE) || !tree->keep_open)
        return false;
    tree->keep_open = 0;
    fm_file_close(&tree->loadavg_fd);
    FM_EACH (member, &tree->members)
        close_member(member);
    return true;
}

static int read_file(fm_tree *tree, int *kept, int pid, const char *name)
{
    int rc = fm_pseudo_read(&tree->text, kept, "%s/%d/%s", tree->roots->proc, pid, name);
    if (rc == 0 || !fm_tree_spare_descriptors(tree))
        return rc;
    return fm_pseudo_read(&tree->text, NULL, "%s/%d/%s", tree->roots->proc, pid, name);
}

int fm_tree_stat(fm_proc_stat *out, fm_tree *tree, int *kept, int pid)
{
    FM_TRY(read_file(tree, kept, pid, "stat"));
    return fm_proc_parse_stat(out, fm_buf_string(&tree->text));
}

fm_member *fm_tree_find(const fm_tree *tree, int pid)
{
    uint32_t index = fm_map_get(&tree->by_pid, (uint64_t)pid);
    return index == FM_NONE ? NULL : &tree->members.items[index];
}

int fm_tree_add(fm_tree *tree, int pid, const fm_proc_stat *stat)
{
    FM_TRY(FM_RESERVE(&tree->members, tree->members.count + 1));
    FM_TRY(fm_map_put(&tree->by_pid, (uint64_t)pid, (uint32_t)tree->members.count));
    tree->members.items[tree->members.count++] = (fm_member){
        .pid = pid,
        .reader = pid,
        .serial = ++tree->serials,
        .living = !stat->exiting || stat->threads > 1,
        .recent = tree->prompt,
        .stat = *stat,
        .rank = FM_UNKNOWN,
        .stat_fd = -1,
        .status_fd = -1,
    };
    return 0;
}

static bool is_excluded(fm_tree *tree, int pid)
{
    fm_proc_stat stat;
    for (int depth = 0; tree->options.exclude_pid && depth < 256; depth++, pid = stat.parent) {
        if (pid == tree->options.exclude_pid)
            return true;
        if (fm_tree_find(tree, pid) || fm_tree_stat(&stat, tree, NULL, pid) < 0)
            break;
    }
    return false;
}

int fm_tree_adopt(fm_tree *tree, int pid)
{
    fm_member *member = fm_tree_find(tree, pid);
    fm_proc_stat stat;
    if (member)
        member->announced = true;
    else if (!tree->options.root_only && fm_tree_stat(&stat, tree, NULL, pid) == 0 &&
             !stat.is_thread && !is_excluded(tree, pid))
        return fm_tree_add(tree, pid, &stat);
    return 0;
}

int fm_tree_open(fm_tree *out, const fm_roots *roots, const fm_survey_options *options)
{
    /* Two descriptors a member, and a quarter of the allowance at most. */
    struct rlimit allowance = {0};
    getrlimit(RLIMIT_NOFILE, &allowance);
    bool real = fm_proc_is_ours(roots);
    *out = (fm_tree){
        .roots = roots,
        .options = *options,
        .keep_open = FM_MIN(allowance.rlim_cur / 8, 256),
        .prompt = options->reaper_pid != 0,
        .real = real,
        .skip_idle = real && options->interval_ns >= SKIP_INTERVAL_MIN,
        .loadavg_fd = -1,
        .sweep_owed = true,
        .budget = {.share = 0.002, .burst = 100 * FM_MILLISECOND},
    };
    if (!options->root_pid)
        return 0;
    fm_proc_stat stat;
    int rc = fm_tree_stat(&stat, out, NULL, options->root_pid);
    if (rc == FM_EABSENT)
        return fm_fail(FM_EABSENT, "there is no process %d", options->root_pid);
    FM_TRY(rc);
    if (stat.is_thread)
        return fm_fail(FM_EABSENT, "%d is a thread, not a process", options->root_pid);
    out->root_started = stat.started;
    return fm_tree_add(out, options->root_pid, &stat);
}

/* Once the main thread has exited, the address space shows only under the other threads' ids. */
static bool read_through_thread(fm_proc_stat *stat, fm_tree *tree, fm_member *member)
{
    fm_proc_entries threads = {0};
    fm_proc_stat other = {0};
    bool found = false;
    fm_proc_list(&threads, "%s/%d/task", tree->roots->proc, member->pid);
    FM_EACH (thread, &threads) {
        found = fm_tree_stat(&other, tree, NULL, thread->number) == 0 && !other.exiting;
        if (found) {
            member->reader = thread->number;
            stat->image = other.image;
            stat->mapped = other.mapped;
            stat->rough_size = other.rough_size;
            break;
        }
    }
    FM_RELEASE(&threads);
    return found;
}

static void read_identity(fm_tree *tree, fm_member *member)
{
    if (fm_proc_command(&tree->text, tree->roots, member->reader) == 0 &&
        (!member->command || strcmp(member->command, tree->text.data) != 0)) {
        char *command = strdup(tree->text.data);
        if (command) {
            free(member->command);
            member->command = command;
            member->changed = true;
        }
    }
    if (fm_proc_environment(&tree->text, tree->roots, member->reader) == 0 && tree->text.size)
        member->rank = fm_launcher_rank(fm_proc_variable, &tree->text);
}

static bool is_idle(const fm_tree *tree, fm_member *member)
{
    int64_t before = member->cpu_time;
    member->cpu_time = tree->skip_idle ? fm_proc_cpu_time(member->pid) : FM_UNKNOWN;
    /* When one ends, its children get another parent without running. */
    return fm_known(before) && member->cpu_time == before && member->living && member->readable &&
           !member->announced && !tree->any_ended;
}

/* False once nothing more can come of it. One that is exiting may still be a parent. */
static bool read_member(fm_tree *tree, fm_member *member, int64_t now, bool thorough)
{
    bool due = thorough || now - member->memory_read_at > MEMORY_MAX_AGE;
    member->new_image = member->changed = false;
    if (is_idle(tree, member) && !due)
        return true;
    bool keep = (size_t)(member - tree->members.items) < tree->keep_open;
    fm_proc_stat stat, before = member->stat;
    int rc = fm_tree_stat(&stat, tree, keep ? &member->stat_fd : NULL, member->pid);
    if (rc < 0 && rc != FM_EABSENT) {
        member->readable = false;
        return true;
    }
    member->reader = member->pid;
    member->living = false;
    if (rc < 0 || stat.started != before.started || (stat.zombie && stat.threads <= 1))
        return false;
    if (stat.exiting && (stat.threads <= 1 || !read_through_thread(&stat, tree, member)))
        return true;

    bool ran_exec = stat.image != before.image || stat.forked != before.forked;
    bool moved = stat.faults != before.faults || stat.rough_size != before.rough_size;
    if (!member->shown || !member->readable || ran_exec || moved || due) {
        keep = tree->keep_open && keep && member->reader == member->pid;
        rc = read_file(tree, keep ? &member->status_fd : NULL, member->reader, "status");
        if (rc == 0)
            rc = fm_proc_parse_memory(&member->memory, &tree->text);
        member->readable = rc == 0;
        member->memory_read_at = now;
        if (rc == FM_EABSENT && stat.threads <= 1)
            return true;
    }
    member->living = true;
    if (!member->readable)
        return true;
    member->stat = stat;
    member->new_image = member->changed = ran_exec || !member->shown;
    member->execs += ran_exec;
    if (member->new_image || member->announced)
        read_identity(tree, member);
    member->shown = true;
    member->announced = false;
    return true;
}

static void read_members(fm_tree *tree, size_t first, int64_t now, bool thorough)
{
    size_t kept = first;
    for (size_t i = first; i < tree->members.count; i++) {
        fm_member *member = &tree->members.items[i];
        bool was_living = member->living && member->shown;
        bool stays = read_member(tree, member, now, thorough);
        tree->any_ended |= was_living && !member->living;
        if (!stays) {
            fm_map_remove(&tree->by_pid, (uint64_t)member->pid);
            close_member(member);
            free(member->command);
        } else if (kept++ != i) {
            tree->members.items[kept - 1] = *member;
            member->stat_fd = member->status_fd = -1;
            /* The removal before this left room, so it cannot fail. */
            fm_map_put(&tree->by_pid, (uint64_t)member->pid, (uint32_t)(kept - 1));
        }
    }
    tree->members.count = kept;
}

/* Memory may have changed hands between two members' readings. Each keeps the lower of two, which
 * is no more than it held at the moment between the passes. */
static void read_again(fm_tree *tree)
{
    FM_EACH (member, &tree->members) {
        if (!member->living || !member->readable)
            continue;
        fm_proc_memory memory;
        int rc = read_file(tree, member->status_fd < 0 ? NULL : &member->status_fd, member->reader,
                           "status");
        rc = rc < 0 ? rc : fm_proc_parse_memory(&memory, &tree->text);
        if (rc == 0 && memory.resident < member->memory.resident) {
            member->memory = memory;
        } else if (rc == FM_EABSENT && !member->new_image &&
                   (member->stat.threads <= 1 || !fm_proc_may_exist(member->pid))) {
            member->living = false;
            tree->any_ended = true;
        }
    }
}

int fm_tree_update(fm_tree *tree, int64_t now, bool thorough)
{
    /* The dead go first, or the children of a pid's next owner would pass for theirs. */
    tree->any_ended = false;
    int64_t began = fm_clock_steady();
    read_members(tree, 0, now, thorough);
    size_t known = tree->members.count;
    int rc = fm_tree_search(tree, now, thorough);
    read_members(tree, known, now, thorough);
    int64_t count = (int64_t)tree->members.count;
    if (count > 1 && fm_clock_steady() - began > STALL + count * STALL_EACH)
        read_again(tree);
    tree->prompt = !tree->sweep_owed;
    return rc;
}

void fm_tree_free(fm_tree *tree)
{
    FM_EACH (member, &tree->members) {
        close_member(member);
        free(member->command);
    }
    FM_RELEASE(&tree->members);
    fm_map_free(&tree->by_pid);
    fm_map_free(&tree->strangers);
    fm_buf_free(&tree->text);
    fm_file_close(&tree->loadavg_fd);
}
