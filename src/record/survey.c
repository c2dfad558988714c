#include "record/survey.h"

#include <string.h>
#include <unistd.h>

#include "collect/machine.h"
#include "record/survey_charge.h"
#include "record/survey_gpus.h"
#include "record/survey_host.h"
#include "record/survey_limits.h"

struct fm_survey {
    pid_t owner; /* the process that has the threads */
    fm_roots roots;
    fm_tree tree;
    fm_host host;
    fm_limits limits;
    fm_gpus gpus;
    bool thorough, told_uncorrected;

    fm_survey_view view;
    FM_VEC(fm_survey_process) processes;
    fm_notes notes;
    FM_VEC(const char *) sentences;
};

static int open_parts(fm_survey *survey, const fm_survey_options *options)
{
    fm_roots *roots = &survey->roots;
    FM_TRY(fm_roots_init(roots, options->proc_root, options->sys_root, options->shm_root));
    FM_TRY(fm_tree_open(&survey->tree, roots, options));
    if (options->root_pid && !options->reaper_pid)
        fm_machine_find_shm(roots, options->root_pid);
    fm_limits_open(&survey->limits, &survey->view.host, roots, options->root_pid);
    FM_TRY(fm_host_open(&survey->host, roots));
    FM_TRY(fm_tree_search(&survey->tree, fm_clock_steady(), true));
    return fm_gpus_open(&survey->gpus, &survey->tree);
}

int fm_survey_open(fm_survey **out, const fm_survey_options *options)
{
    fm_survey *survey = *out = calloc(1, sizeof *survey);
    if (!survey)
        return fm_fail_memory();
    survey->owner = getpid();
    survey->tree.loadavg_fd = -1;
    survey->thorough = true;
    int rc = open_parts(survey, options);
    if (rc < 0) {
        fm_survey_free(survey);
        *out = NULL;
    }
    return rc;
}

static int list_processes(fm_survey *survey)
{
    survey->processes.count = 0;
    FM_EACH (member, &survey->tree.members) {
        if (!member->living || !member->shown)
            continue;
        fm_survey_process process = {
            .pid = member->pid,
            .parent = member->stat.parent,
            .serial = member->serial,
            .changed = member->changed,
            .forked = member->stat.forked,
            .command = member->command ? member->command : "",
            .rank = member->rank,
            .resident = member->readable ? member->memory.resident : FM_UNKNOWN,
            .high_water = member->readable ? member->memory.high_water : FM_UNKNOWN,
            .used = member->readable ? fm_charge_share(member) : FM_UNKNOWN,
            .copied = member->charge.copied,
        };
        FM_TRY(FM_PUSH(&survey->processes, process));
    }
    survey->view.processes = survey->processes.items;
    survey->view.process_count = survey->processes.count;
    return 0;
}

static int list_notes(fm_survey *survey)
{
    if (survey->host.uncorrected && !survey->told_uncorrected)
        fm_notes_add(&survey->notes, "",
                     "The host's used memory may be too low: a process's smaps_rollup cannot be "
                     "read, so pages copied on write and unshared mapped files are missed.");
    survey->told_uncorrected = survey->host.uncorrected;
    FM_TRY(fm_buf_status(&survey->notes.text));
    survey->sentences.count = 0;
    for (const char *at = survey->notes.text.data; survey->sentences.count < survey->notes.count;
         at += strlen(at) + 1)
        FM_TRY(FM_PUSH(&survey->sentences, at));
    survey->view.notes = survey->sentences.items;
    survey->view.note_count = survey->sentences.count;
    return 0;
}

/* The root while it lives, 0 without a job, and -1 once it has ended. */
static int living_root(const fm_tree *tree)
{
    const fm_member *root = fm_tree_find(tree, tree->options.root_pid);
    if (!tree->options.root_pid)
        return 0;
    return root && root->serial == 1 && root->living ? root->reader : -1;
}

int fm_survey_tick(const fm_survey_view **out, fm_survey *survey)
{
    if (getpid() != survey->owner)
        return fm_fail(FM_EINVALID, "a survey does not survive fork: open another");
    int64_t now = fm_clock_steady();
    fm_survey_host *host = &survey->view.host;
    fm_buf_clear(&survey->notes.text);
    survey->notes.count = 0;

    fm_host_prepare(&survey->host);
    int rc = fm_tree_update(&survey->tree, now, survey->thorough);
    fm_host_update(&survey->host, &survey->tree, now);
    FM_TRY(rc);
    host->used = survey->host.used;
    host->used_high = survey->host.used_high;
    if (survey->tree.any_ended)
        fm_limits_count_kills(host, &survey->limits);
    fm_limits_update(host, &survey->limits, living_root(&survey->tree), now, survey->thorough);
    if (survey->limits.pressure_at == now)
        fm_host_compare(&survey->host, &survey->tree, host->everyone, survey->limits.anonymous);
    survey->thorough = false;

    FM_TRY(fm_gpus_update(&survey->view, &survey->notes, &survey->gpus, &survey->tree, now));
    FM_TRY(list_processes(survey));
    FM_TRY(list_notes(survey));
    *out = &survey->view;
    return 0;
}

void fm_survey_refresh(fm_survey *survey, int64_t timeout_ns)
{
    if (getpid() != survey->owner)
        return;
    int64_t now = fm_clock_steady();
    survey->thorough = true;
    /* The drivers' lists are judged against the job as it is now. The tick repeats a failure. */
    fm_tree_search(&survey->tree, now, false);
    fm_gpus_refresh(&survey->gpus, &survey->tree, now + FM_MIN(timeout_ns, INT64_MAX - now));
}

void fm_survey_adopt(fm_survey *survey, int pid)
{
    if (pid > 0 && survey->tree.options.root_pid)
        fm_tree_adopt(&survey->tree, pid);
}

void fm_survey_hint(fm_survey *survey, int pid, size_t gpu, int64_t bytes)
{
    const fm_member *member = fm_tree_find(&survey->tree, pid);
    if (member)
        fm_gpus_hint(&survey->gpus, member->serial, gpu, bytes);
}

int fm_survey_find_gpu(bool *guessed, fm_survey *survey, int pid, int ordinal, const char *uuid,
                       const char *pci)
{
    return fm_gpus_find(guessed, &survey->gpus, &survey->tree, pid, ordinal, uuid, pci);
}

void fm_survey_free(fm_survey *survey)
{
    if (!survey)
        return;
    /* A forked child has no threads to stop, and their locks may be held: leave their state. */
    if (getpid() != survey->owner) {
        survey->gpus.poller = NULL;
        survey->host.rollup = NULL;
    }
    fm_gpus_free(&survey->gpus);
    fm_host_free(&survey->host);
    fm_limits_free(&survey->limits);
    fm_tree_free(&survey->tree);
    FM_RELEASE(&survey->processes);
    FM_RELEASE(&survey->sentences);
    fm_buf_free(&survey->notes.text);
    free(survey);
}
