#include "record/recording.h"

#include "base/clock.h"

int64_t fm_recording_time(const fm_recording *recording, int64_t steady)
{
    return steady <= recording->origin ? 0 : FM_MIN(steady - recording->origin, recording->now);
}

bool fm_recording_is_slow(const fm_recording *recording)
{
    return fm_clock_steady() - recording->began > FM_MILLISECOND;
}

int fm_recording_event(uint32_t *out, fm_recording *recording, fm_event event)
{
    fm_session *session = recording->session;
    if (session->events.count == FM_CAPTURE_EVENTS) {
        session->events.count--;
        FM_TRY(fm_session_note(session, true, "Only the first %d events, and the last, are kept.",
                               FM_CAPTURE_EVENTS - 1));
    }
    *out = (uint32_t)session->events.count;
    FM_TRY(FM_PUSH(&session->events, event));
    return fm_encoder_touch(recording->encoder, FM_RECORD_EVENT, *out);
}

int fm_recording_share(fm_recording *recording, uint32_t process, uint32_t space, fm_level level,
                       fm_reading reading)
{
    fm_session *session = recording->session;
    if (process == FM_NONE)
        return 0;
    uint32_t share = fm_map_get(&session->share_index, fm_map_pair(process, space));
    if (share == FM_NONE) {
        if (FM_MAX(reading.value, reading.high) <= 0 || session->shares.count == FM_CAPTURE_SHARES)
            return 0;
        FM_TRY(fm_session_share(&share, session, process, space));
    }
    return fm_encoder_level(recording->encoder, fm_gauge_key(true, share, level), reading.value,
                            reading.high);
}

int fm_recording_gpu(uint32_t *out, fm_recording *recording, size_t gpu)
{
    FM_TRY(FM_EXTEND(&recording->gpu_spaces, gpu + 1));
    *out = recording->gpu_spaces.items[gpu] - 1;
    if (*out != FM_NONE)
        return 0;
    const fm_survey_gpu *device = &recording->view->gpus[gpu];
    fm_session *session = recording->session;
    FM_TRY(fm_session_space(out, session, FM_SPACE_GPU, device->name));
    recording->gpu_spaces.items[gpu] = *out + 1;
    fm_space *space = &session->spaces.items[*out];
    FM_TRY(fm_pool_keep(&space->uuid, &session->pool, device->uuid[0] ? device->uuid : NULL));
    FM_TRY(
        fm_pool_keep(&space->product, &session->pool, device->product[0] ? device->product : NULL));
    return fm_encoder_touch(recording->encoder, FM_RECORD_SPACE, *out);
}
