#include "track/charge.h"

#include <unistd.h>

#include "os/bare.h"

/* A driver's first answer can take seconds on a machine with many cards. */
#define FIRST_WAIT (2 * FM_SECOND)
#define AFRESH_WAIT (250 * FM_MILLISECOND)
#define GPU_PERIOD_MIN (20 * FM_MILLISECOND)

static int64_t room(int64_t limit, int64_t everyone)
{
    return fm_known(limit) && fm_known(everyone) ? FM_MAX(limit - everyone, 0) : FM_UNKNOWN;
}

static fm_charge_figures of_gpu(fm_charge_source *source, const fm_survey_view *view)
{
    if (!source->found) {
        const fm_track_place *place = &source->place;
        bool guessed;
        int index = fm_survey_find_gpu(&guessed, source->survey, getpid(), place->ordinal,
                                       place->uuid, place->pci);
        if (index < 0 || (size_t)index >= view->gpu_count)
            return FM_NO_CHARGE;
        source->found = true;
        source->gpu = (size_t)index;
    }
    const fm_survey_gpu *gpu = &view->gpus[source->gpu];
    fm_survey_hint(source->survey, getpid(), source->gpu, source->pool);
    return (fm_charge_figures){gpu->used, room(gpu->limit, gpu->everyone), gpu->limit,
                               fm_known(gpu->used) && gpu->basis == FM_SURVEY_WHOLE_DEVICE};
}

FM_HOT fm_charge_figures fm_charge_read(fm_charge_source *source, int64_t pool, bool afresh)
{
    if (source->place.space == FM_TRACK_ELSEWHERE)
        return FM_NO_CHARGE;
    bool on_gpu = source->place.space == FM_TRACK_GPU, first = !source->survey;
    int64_t now = fm_bare_steady();
    if (!afresh && now < source->due_at)
        return source->figures;
    int64_t period = on_gpu ? FM_MAX(source->interval_ns, GPU_PERIOD_MIN) : FM_SECOND;
    source->due_at = now + (on_gpu ? GPU_PERIOD_MIN / 2 : period);
    source->figures = FM_NO_CHARGE;

    fm_survey_options options = {.root_pid = on_gpu ? getpid() : 0,
                                 .root_only = true,
                                 .no_gpus = !on_gpu,
                                 .interval_ns = period};
    if (first && fm_survey_open(&source->survey, &options) < 0)
        return source->figures;
    /* An older figure beside a newer pool would look like memory outside the allocator. */
    if (afresh || first || (on_gpu && pool != source->pool))
        fm_survey_refresh(source->survey, first    ? FIRST_WAIT
                                          : afresh ? AFRESH_WAIT
                                                   : FM_MIN(source->interval_ns / 2, AFRESH_WAIT));
    source->pool = pool;
    const fm_survey_view *view;
    if (fm_survey_tick(&view, source->survey) < 0)
        return source->figures;
    if (on_gpu) {
        source->figures = of_gpu(source, view);
    } else {
        source->figures.total = view->host.limit;
        source->figures.free = room(view->host.limit, view->host.everyone);
    }
    return source->figures;
}

void fm_charge_free(fm_charge_source *source)
{
    fm_survey_free(source->survey);
    source->survey = NULL;
    source->due_at = 0;
    source->found = false;
}

FM_HOT void fm_charge_apply(fm_reading *reading, const fm_charge_figures *figures)
{
    /* The driver is asked less often than the allocator, and charges at least what that holds. */
    if (fm_known(figures->used))
        reading->used = FM_MAX(figures->used, fm_reading_load(reading));
    if (fm_known(figures->total)) {
        reading->total = figures->total;
        reading->free = figures->free;
    }
    if (!fm_known(reading->total))
        return;
    if (reading->used > reading->total) {
        /* Swap, unified memory and soft limits allow it. Such a total is not the limit. */
        reading->total = reading->free = FM_UNKNOWN;
    } else if (fm_known(reading->free)) {
        reading->free = FM_MIN(reading->free, reading->total - FM_MAX(reading->used, 0));
    }
}
