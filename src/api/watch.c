#include "api/watch.h"

#include "api/plan.h"
#include "record/recording.h"

typedef struct watch {
    const fm_watch_options *options;
    bool chosen;
    int gpu; /* in the survey, or -1 for the host */
} watch;

static int find_gpu(const fm_watch_options *options, const fm_recording *recording)
{
    int number = FM_MAX(options->device, 0);
    bool guessed;
    if (!options->by_index)
        return fm_survey_find_gpu(&guessed, recording->survey, recording->session->pid, number, "",
                                  "");
    /* Of a MIG card's instances, the first. */
    for (size_t i = 0; i < recording->view->gpu_count; i++)
        if (recording->view->gpus[i].card == number)
            return (int)i;
    return -1;
}

static int choose(watch *self, const fm_recording *recording)
{
    int device = self->options->device;
    const fm_survey_view *view = recording->view;
    self->gpu = device == FM_WATCH_HOST ? -1 : find_gpu(self->options, recording);
    self->gpu = self->gpu >= 0 && (size_t)self->gpu < view->gpu_count ? self->gpu : -1;
    if (self->gpu < 0 && device >= 0)
        return fm_fail(FM_EINVALID, "there is no GPU %d%s%s", device,
                       view->no_gpu_reason ? ": " : "",
                       view->no_gpu_reason ? view->no_gpu_reason : "");
    self->chosen = true;
    return 0;
}

static void read_space(fm_watch_view *out, uint32_t index)
{
    const fm_session *session = out->session;
    for (size_t level = 0; level < FM_LEVELS; level++) {
        const fm_gauge *gauge =
            index == FM_NONE ? NULL : &session->spaces.items[index].levels[level];
        size_t count = gauge ? gauge->series.points.count : 0;
        out->now[level] = count ? gauge->series.points.items[count - 1].last : FM_UNKNOWN;
        out->peak[level] = gauge ? gauge->peak : FM_UNKNOWN;
    }
    FM_EACH (event, &session->events)
        if (event->kind == FM_EVENT_OOM_KILL ||
            (event->kind == FM_EVENT_REFUSAL && event->space == index))
            out->ooms += FM_MAX(event->count, 1);
    FM_EACH (state, &session->cache_states)
        if (state->space == index && fm_known(state->stranded))
            out->stranded = state->stranded;
}

static void read_gpu(fm_watch_view *out, const fm_recording *recording, size_t index)
{
    const fm_survey_gpu *gpu = &recording->view->gpus[index];
    bool has_space = index < recording->gpu_spaces.count;
    read_space(out, has_space ? recording->gpu_spaces.items[index] - 1 : FM_NONE);
    out->product = gpu->product;
    out->limit = gpu->limit;
    out->whole_device = gpu->basis == FM_SURVEY_WHOLE_DEVICE;
    out->now[FM_USED] = gpu->used;
    out->now[FM_EVERYONE] = gpu->everyone;
    out->peak[FM_USED] = FM_MAX(out->peak[FM_USED], gpu->used);
}

/* A MIG card's later instances, which count with its first. */
static void add_instances(fm_watch_view *out, const fm_survey_view *survey, size_t first)
{
    for (size_t i = first + 1; i < survey->gpu_count; i++)
        if (survey->gpus[i].card == survey->gpus[first].card)
            out->now[FM_USED] = fm_add_known(out->now[FM_USED], survey->gpus[i].used);
}

static int observe(void *context, const fm_recording *recording, bool last)
{
    watch *self = context;
    const fm_watch_options *options = self->options;
    const fm_survey_view *survey = recording->view;
    if (!survey)
        return 0;
    if (!self->chosen) {
        if (!survey->gpus_settled && options->device != FM_WATCH_HOST && !last)
            return 0;
        FM_TRY(choose(self, recording));
    }
    fm_watch_view view = {.session = recording->session,
                          .last = last,
                          .alive = survey->process_count > 0,
                          .device = self->gpu < 0 ? FM_WATCH_HOST : FM_MAX(options->device, 0),
                          .limit = survey->host.limit,
                          .stranded = FM_UNKNOWN};
    if (self->gpu < 0)
        read_space(&view, recording->host);
    else
        read_gpu(&view, recording, (size_t)self->gpu);
    if (self->gpu >= 0 && options->by_index)
        add_instances(&view, survey, (size_t)self->gpu);
    return options->see(options->self, &view);
}

int fm_watch(fm_result **out, const fm_watch_options *options)
{
    watch self = {.options = options};
    fm_observer observer = {observe, &self, options->root_only};
    return options->argv ? fm_run_observed(out, options->argv, &options->record, &observer)
                         : fm_attach_observed(out, options->pid, &options->record, &observer);
}
