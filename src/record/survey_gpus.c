#include "record/survey_gpus.h"

#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "collect/visibility.h"
#include "model/readings.h"

void fm_notes_add(fm_notes *notes, const char *subject, const char *text)
{
    fm_buf_text(&notes->text, subject);
    fm_buf_add(&notes->text, text, strlen(text) + 1);
    notes->count++;
}

static int describe_job(fm_claimants *job, const fm_tree *tree)
{
    FM_TRY(FM_RESERVE(&job->processes, tree->members.count + 1));
    job->processes.count = 0;
    FM_EACH (member, &tree->members)
        if (member->living)
            job->processes.items[job->processes.count++] =
                (fm_job_process){member->pid, member->serial, member->stat.forked};
    size_t kept = 0;
    FM_EACH (hint, &job->hints) {
        bool stays = false;
        /* A context does not survive exec. */
        FM_EACH (member, &tree->members)
            stays |= member->serial == hint->serial && member->living &&
                     !(member->new_image && member->execs);
        if (stays)
            job->hints.items[kept++] = *hint;
    }
    job->hints.count = kept;
    return 0;
}

int fm_gpus_open(fm_gpus *out, const fm_tree *tree)
{
    *out = (fm_gpus){.job.watched_from_start = tree->options.reaper_pid != 0};
    if (tree->options.no_gpus)
        return 0;
    FM_TRY(describe_job(&out->job, tree));
    return fm_poller_open(&out->poller, tree->roots, &out->job, tree->options.interval_ns);
}

int fm_gpus_hint(fm_gpus *gpus, uint64_t serial, size_t device, int64_t bytes)
{
    if (device >= gpus->reading.devices.count || bytes <= 0 || bytes > FM_BYTES_MAX)
        return 0;
    FM_EACH (hint, &gpus->job.hints) {
        if (hint->serial == serial && hint->device == device) {
            hint->bytes = bytes;
            return 0;
        }
    }
    return FM_PUSH(&gpus->job.hints, (fm_job_hint){serial, device, bytes});
}

void fm_gpus_refresh(fm_gpus *gpus, const fm_tree *tree, int64_t deadline)
{
    if (gpus->poller && describe_job(&gpus->job, tree) == 0)
        fm_poller_refresh(gpus->poller, &gpus->job, deadline);
}

/* A vendor's cards are numbered after those of the vendors before it. */
static void identify(fm_survey_gpu *view, const fm_gpu_devices *devices,
                     const fm_gpu_device *device)
{
    int counts[FM_GPU_VENDORS] = {0}, number = device->index;
    FM_EACH (other, devices)
        counts[other->vendor] = FM_MAX(counts[other->vendor], other->index + 1);
    for (fm_gpu_vendor vendor = FM_GPU_NVIDIA; vendor < device->vendor; vendor++)
        number += counts[vendor];
    view->card = number;
    if (device->instance < 0)
        snprintf(view->name, sizeof view->name, "gpu%d", number);
    else
        snprintf(view->name, sizeof view->name, "gpu%hu.%hu", (unsigned short)number,
                 (unsigned short)device->instance);
    memcpy(view->uuid, device->uuid, sizeof view->uuid);
    memcpy(view->pci, device->pci, sizeof view->pci);
    memcpy(view->product, device->product, sizeof view->product);
}

static void tell(fm_notes *notes, unsigned *told, const fm_survey_gpu *view, int error)
{
    char unread[128];
    snprintf(unread, sizeof unread,
             "'s limit and total use could not be read: the driver failed with NVML error %d.",
             error);
    const struct {
        bool applies;
        const char *text;
    } all[] = {
        {view->lost, " was lost to its driver, so its figures are unknown from then on."},
        {view->basis == FM_SURVEY_INFERRED,
         "'s used memory is inferred: the driver lists process ids from outside this container."},
        {view->basis == FM_SURVEY_WHOLE_DEVICE && fm_known(view->used),
         "'s used memory is the whole device's and may include other programs: the driver does not "
         "show which part is this job's."},
        {error != 0, unread},
    };
    for (size_t i = 0; i < FM_COUNT(all); i++) {
        if (all[i].applies && !(*told & 1U << i))
            fm_notes_add(notes, view->name, all[i].text);
        *told |= (unsigned)all[i].applies << i;
    }
}

static int show(fm_notes *notes, fm_gpus *gpus)
{
    const fm_gpu_reading *reading = &gpus->reading;
    FM_TRY(FM_EXTEND(&gpus->told, reading->devices.count));
    FM_TRY(FM_EXTEND(&gpus->views, reading->devices.count));
    for (size_t i = 0; i < reading->devices.count; i++) {
        const fm_gpu_device *device = &reading->devices.items[i];
        const fm_claim *claim = &reading->claims.by_device.items[i];
        fm_survey_gpu *view = &gpus->views.items[i];
        if (!view->name[0])
            identify(view, &reading->devices, device);
        view->unified = device->unified;
        view->lost = device->lost;
        view->limit = device->limit;
        view->everyone = reading->stalled ? FM_UNKNOWN : device->used;
        view->used = reading->stalled ? FM_UNKNOWN : claim->used;
        view->shares = reading->claims.shares.items + claim->first_share;
        view->share_count = reading->stalled ? 0 : claim->share_count;
        /* While nothing is known, a job that was on the card may still be. */
        if (claim->in_use || fm_known(claim->used)) {
            view->in_use = claim->in_use;
            view->basis = claim->basis;
        }
        tell(notes, &gpus->told.items[i], view, device->error);
    }
    gpus->shown = reading->number;
    gpus->was_stalled = reading->stalled;
    return 0;
}

static const char *why_none(const fm_gpus *gpus)
{
    if (!gpus->poller)
        return "GPUs were left out";
    if (!gpus->reading.number)
        return FM_DRIVER_HUNG;
    return gpus->reading.failure[0] ? gpus->reading.failure
                                    : "no NVIDIA, AMD or Intel driver was found";
}

int fm_gpus_update(fm_survey_view *view, fm_notes *notes, fm_gpus *gpus, const fm_tree *tree,
                   int64_t now)
{
    fm_gpu_reading *reading = &gpus->reading;
    if (gpus->poller && (!reading->number || reading->devices.count)) {
        gpus->job.tick++;
        FM_TRY(describe_job(&gpus->job, tree));
        FM_TRY(fm_poller_exchange(reading, gpus->poller, &gpus->job, now));
    }
    if (!gpus->was_stalled)
        gpus->stalled_since = now;
    if (reading->number != gpus->shown || reading->stalled != gpus->was_stalled)
        FM_TRY(show(notes, gpus));
    view->gpus = gpus->views.items;
    view->gpu_count = gpus->views.count;
    view->gpus_settled = !gpus->poller || reading->number || reading->stalled;
    view->no_gpu_reason = view->gpus_settled && !view->gpu_count ? why_none(gpus) : NULL;
    if (view->gpu_count && reading->stalled && !gpus->told_stalled) {
        fm_notes_add(notes, "", "The GPU driver stopped answering, so GPU figures have a gap.");
        gpus->told_stalled = true;
    }
    /* A series cannot show a gap before its first reading, or one that merging has closed. */
    if (view->gpu_count && reading->stalled && now - gpus->stalled_since > FM_HICCUP &&
        !gpus->told_long_hang) {
        fm_notes_add(notes, "", FM_NOTE_LONG_HANG "so a GPU's peak may have been missed.");
        gpus->told_long_hang = true;
    }
    if (view->gpu_count && reading->failure[0] && !gpus->told_failure) {
        fm_buf_text(&notes->text, "Some GPUs are not recorded: ");
        fm_notes_add(notes, reading->failure, ".");
        gpus->told_failure = true;
    }
    return 0;
}

/* CUDA gives a MIG instance's UUID as bare bytes, so the prefix may be wrong. */
static bool same_uuid(const char *a, const char *b)
{
    a += fm_text_starts(a, "GPU-") || fm_text_starts(a, "MIG-") ? 4 : 0;
    b += fm_text_starts(b, "GPU-") || fm_text_starts(b, "MIG-") ? 4 : 0;
    return strcasecmp(a, b) == 0;
}

static const char *own_variable(const char *name, void *unused)
{
    (void)unused;
    return getenv(name);
}

static int find_by_ordinal(const fm_gpu_devices *devices, fm_tree *tree, int pid, int ordinal)
{
    const fm_member *member = fm_tree_find(tree, pid);
    fm_visible visible;
    bool theirs =
        fm_proc_environment(&tree->text, tree->roots, member ? member->reader : pid) == 0 &&
        tree->text.size;
    fm_visible_list(&visible, devices, devices->items[0].vendor,
                    theirs ? fm_proc_variable : own_variable, &tree->text);
    return ordinal >= 0 && (size_t)ordinal < visible.count ? (int)visible.devices[ordinal] : -1;
}

int fm_gpus_find(bool *guessed, const fm_gpus *gpus, fm_tree *tree, int pid, int ordinal,
                 const char *uuid, const char *pci)
{
    const fm_gpu_devices *devices = &gpus->reading.devices;
    char address[16];
    bool named = (uuid && *uuid) || (pci && *pci);
    int on_card = -1, card_count = 0, vendor_count = 0;
    fm_gpu_format_pci(address, pci ? pci : "");
    *guessed = false;
    for (size_t i = 0; i < devices->count; i++) {
        const fm_gpu_device *device = &devices->items[i];
        if (uuid && *uuid && same_uuid(uuid, device->uuid))
            return (int)i;
        if ((uuid && *uuid && same_uuid(uuid, device->card_uuid)) ||
            (*address && strcmp(address, device->pci) == 0))
            on_card = card_count++ ? on_card : (int)i;
        vendor_count += device->vendor == devices->items[0].vendor;
    }
    if (!devices->count || (named && card_count <= 1))
        return on_card;
    /* The process has a GPU, whatever its variables were at exec. */
    if (vendor_count == 1)
        return ordinal == 0 ? 0 : -1;
    *guessed = true;
    int found = find_by_ordinal(devices, tree, pid, ordinal);
    /* A card's name does not tell its MIG instances apart. */
    if (named && (found < 0 || devices->items[found].index != devices->items[on_card].index))
        return on_card;
    return found;
}

void fm_gpus_free(fm_gpus *gpus)
{
    fm_poller_free(gpus->poller);
    FM_RELEASE(&gpus->job.processes);
    FM_RELEASE(&gpus->job.hints);
    fm_gpu_reading_free(&gpus->reading);
    FM_RELEASE(&gpus->views);
    FM_RELEASE(&gpus->told);
}
