#include "vram_meter.h"

#include <stdlib.h>

#include "base/error.h"
#include "record/survey.h"

/* Without persistence mode, NVML starts each card in turn. */
#define FIRST_WAIT (10 * FM_SECOND)
#define WAIT (2 * FM_SECOND)

typedef struct vram {
    fm_survey *survey;
    int card; /* or FM_VRAM_ALL */
} vram;

static bool is_on_card(const fm_survey_gpu *gpu, int card)
{
    return card == FM_VRAM_ALL || gpu->card == card;
}

static int read_vram(fm_reading *now, fm_reading *high, void *self, bool tick)
{
    (void)high;
    vram *meter = self;
    if (!tick)
        fm_survey_refresh(meter->survey, WAIT);
    const fm_survey_view *view;
    FM_TRY(fm_survey_tick(&view, meter->survey));
    bool itemised = true;
    for (size_t i = 0; i < view->gpu_count; i++) {
        const fm_survey_gpu *gpu = &view->gpus[i];
        if (!is_on_card(gpu, meter->card))
            continue;
        itemised &= fm_known(gpu->used) && gpu->basis != FM_SURVEY_WHOLE_DEVICE;
        now->allocated = fm_add_known(now->allocated, gpu->used);
        now->reserved = fm_add_known(now->reserved, gpu->everyone);
        now->total = fm_add_known(now->total, gpu->limit);
    }
    if (!itemised)
        now->allocated = FM_UNKNOWN;
    return 0;
}

static void close_vram(void *self)
{
    vram *meter = self;
    fm_survey_free(meter->survey);
    free(meter);
}

static int find_card(vram *meter, const fm_vram_options *options)
{
    fm_survey_options job = {.root_pid = options->pid,
                             .root_only = !options->children,
                             .interval_ns = options->interval_ns};
    int rc = options->pid > 0 ? fm_survey_open(&meter->survey, &job) : FM_EABSENT;
    if (rc == FM_EABSENT)
        return fm_fail(FM_EINVALID, "there is no process %d", options->pid);
    FM_TRY(rc);
    fm_survey_refresh(meter->survey, FIRST_WAIT);
    const fm_survey_view *view;
    FM_TRY(fm_survey_tick(&view, meter->survey));
    if (!view->gpu_count)
        return fm_fail(FM_EABSENT, "%s",
                       view->no_gpu_reason ? view->no_gpu_reason
                                           : "the GPU driver does not answer");
    meter->card = options->device;
    for (size_t i = 0; i < view->gpu_count; i++)
        if (is_on_card(&view->gpus[i], meter->card))
            return 0;
    return fm_fail(FM_EINVALID, "there is no GPU %d", options->device);
}

int fm_meter_vram(fm_meter *out, const fm_vram_options *options)
{
    vram *meter = calloc(1, sizeof *meter);
    if (!meter)
        return fm_fail_memory();
    int rc = find_card(meter, options);
    if (rc < 0)
        close_vram(meter);
    else
        *out = (fm_meter){.read = read_vram, .close = close_vram, .self = meter};
    return rc;
}
