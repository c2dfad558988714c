#include "record/outlook.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "record/survey_gpus.h"
#include "record/survey_limits.h"

struct fm_outlook {
    fm_roots roots;
    fm_limits limits;
    fm_tree tree; /* only its members: the processes to look for on the GPUs */
    fm_gpus gpus;
    fm_notes notes;
    fm_proc_entries entries;
    fm_buf text;
    fm_outlook_view view;
};

static int by_pages(const void *left, const void *right)
{
    const fm_member *a = left, *b = right;
    if (a->stat.rough_size != b->stat.rough_size)
        return a->stat.rough_size > b->stat.rough_size ? -1 : 1;
    return a->pid - b->pid;
}

static int find_largest(fm_outlook *outlook)
{
    const char *proc = outlook->roots.proc;
    fm_tree *tree = &outlook->tree;
    FM_TRY(fm_proc_list(&outlook->entries, "%s", proc));
    tree->members.count = 0;
    FM_EACH (entry, &outlook->entries) {
        fm_member member = {.pid = entry->number, .living = true};
        if (fm_pseudo_read(&outlook->text, NULL, "%s/%d/stat", proc, member.pid) < 0 ||
            fm_proc_parse_stat(&member.stat, fm_buf_string(&outlook->text)) < 0 ||
            !member.stat.mapped || member.pid == getpid())
            continue;
        member.serial = fm_map_pair((uint32_t)member.stat.started, (uint32_t)member.pid);
        FM_TRY(FM_PUSH(&tree->members, member));
    }
    FM_SORT(&tree->members, by_pages);
    tree->members.count = FM_MIN(tree->members.count, FM_OUTLOOK_PROCESSES);
    return 0;
}

static int list_processes(fm_outlook *outlook)
{
    FM_TRY(find_largest(outlook));
    int64_t page = sysconf(_SC_PAGESIZE);
    outlook->view.processes.count = 0;
    FM_EACH (member, &outlook->tree.members) {
        fm_outlook_process process = {.pid = member->pid,
                                      .resident = (int64_t)member->stat.rough_size * page};
        if (fm_proc_command(&outlook->text, &outlook->roots, member->pid) < 0)
            continue;
        snprintf(process.command, sizeof process.command, "%s", fm_buf_string(&outlook->text));
        FM_TRY(FM_PUSH(&outlook->view.processes, process));
    }
    return 0;
}

static void charge_gpus(fm_outlook_process *process, const fm_survey_view *view)
{
    int64_t most = FM_UNKNOWN;
    process->gpu_used = FM_UNKNOWN;
    process->gpu_count = 0;
    for (size_t i = 0; i < view->gpu_count; i++) {
        const fm_survey_gpu *gpu = &view->gpus[i];
        for (size_t j = 0; gpu->basis == FM_SURVEY_EXACT && j < gpu->share_count; j++) {
            int64_t used = gpu->shares[j].used;
            if (gpu->shares[j].pid != process->pid || used <= 0)
                continue;
            process->gpu_used = fm_add_known(process->gpu_used, used);
            process->gpu_count++;
            process->gpu = used > most ? i : process->gpu;
            most = FM_MAX(most, used);
        }
    }
}

static int by_use(const void *left, const void *right)
{
    const fm_outlook_process *a = left, *b = right;
    if (a->gpu_used != b->gpu_used)
        return a->gpu_used > b->gpu_used ? -1 : 1;
    if (a->resident != b->resident)
        return a->resident > b->resident ? -1 : 1;
    return a->pid - b->pid;
}

int fm_outlook_open(fm_outlook **out)
{
    fm_outlook *outlook = calloc(1, sizeof *outlook);
    int rc = outlook ? fm_roots_init(&outlook->roots, NULL, NULL, NULL) : fm_fail_memory();
    *out = NULL;
    if (rc < 0) {
        free(outlook);
        return rc;
    }
    outlook->tree = (fm_tree){.roots = &outlook->roots, .options.interval_ns = FM_SECOND};
    outlook->view.survey.host.used = FM_UNKNOWN;
    fm_limits_open(&outlook->limits, &outlook->view.survey.host, &outlook->roots, 0);
    rc = list_processes(outlook);
    rc = rc < 0 ? rc : fm_gpus_open(&outlook->gpus, &outlook->tree);
    if (rc < 0)
        fm_outlook_free(outlook);
    else
        *out = outlook;
    return rc;
}

int fm_outlook_tick(const fm_outlook_view **out, fm_outlook *outlook, bool processes)
{
    fm_outlook_view *view = &outlook->view;
    int64_t now = fm_clock_steady();
    *out = view;
    if (processes)
        FM_TRY(list_processes(outlook));
    fm_limits_update(&view->survey.host, &outlook->limits, 0, now, true);
    fm_buf_clear(&outlook->notes.text); /* they speak of a job */
    outlook->notes.count = 0;
    FM_TRY(fm_gpus_update(&view->survey, &outlook->notes, &outlook->gpus, &outlook->tree, now));
    FM_EACH (process, &view->processes)
        charge_gpus(process, &view->survey);
    FM_SORT(&view->processes, by_use);
    return 0;
}

void fm_outlook_free(fm_outlook *outlook)
{
    if (!outlook)
        return;
    fm_gpus_free(&outlook->gpus);
    fm_limits_free(&outlook->limits);
    FM_RELEASE(&outlook->tree.members);
    FM_RELEASE(&outlook->entries);
    FM_RELEASE(&outlook->view.processes);
    fm_buf_free(&outlook->notes.text);
    fm_buf_free(&outlook->text);
    free(outlook);
}
