#include "track/health.h"

#include <string.h>

#include "base/clock.h"
#include "formats/json_writer.h"

#define RETRY_MAX (30 * FM_SECOND)

static const char *const names[] = {"healthy", "degraded", "unhealthy"};

static int64_t retry_delay(int64_t failures)
{
    return FM_MIN(FM_SECOND << FM_MIN(failures - 1, 5), RETRY_MAX);
}

static fm_track_note *finish(fm_json *json, const char *text, const char *label)
{
    fm_buf *out = json->out;
    fm_json_object_end(json);
    fm_track_note *note =
        fm_json_close(json) < 0 ? NULL : fm_track_note_new(text, label, out->data);
    fm_buf_free(out);
    return note;
}

static fm_track_note *describe(const fm_health *health, const char *error, const char *missing)
{
    fm_buf text = {0};
    fm_json json;
    fm_json_open(&json, &text, false);
    fm_json_object(&json, NULL);
    fm_json_known(&json, "collector_consecutive_failures", health->failures);
    fm_json_text(&json, "collector_health_status", names[health->status]);
    fm_json_text(&json, "collector_last_error", error);
    fm_json_seconds(&json, "collector_next_retry_epoch_s",
                    health->failures ? fm_clock_wall() + retry_delay(health->failures)
                                     : FM_UNKNOWN);
    fm_json_array(&json, "collector_partial_fields");
    char fields[512], *rest = fields;
    snprintf(fields, sizeof fields, "%s", missing ? missing : "");
    for (const char *field; (field = strtok_r(rest, " ", &rest));)
        fm_json_text(&json, NULL, field);
    fm_json_array_end(&json);
    fm_json_flag(&json, "telemetry_partial", health->status != FM_HEALTHY);
    return finish(&json, error, missing);
}

static fm_track_note *transition(const fm_health *before, const fm_health *after, const char *error)
{
    fm_buf text = {0};
    fm_json json;
    fm_json_open(&json, &text, false);
    fm_json_object(&json, NULL);
    if (after->status == FM_HEALTHY) {
        fm_json_text(&json, "collector_previous_error", before->note->text);
        fm_json_known(&json, "collector_previous_failure_count", before->failures);
        fm_json_text(&json, "collector_recovered_from", names[before->status]);
        fm_json_text(&json, "collector_transition", "recovered");
        return finish(&json, "Collector recovered; full telemetry resumed.", "collector_recovered");
    }
    fm_json_text(&json, "collector_degradation_reason", error);
    fm_json_text(&json, "collector_degraded_from", names[before->status]);
    if (after->failures)
        fm_json_seconds(&json, "collector_retry_delay_s", retry_delay(after->failures));
    fm_json_text(&json, "collector_transition", "degraded");
    return finish(&json,
                  after->failures ? "Collector unavailable; telemetry paused until recovery."
                                  : "Collector degraded; some counters are unavailable.",
                  "collector_degraded");
}

int fm_health_init(fm_health *out)
{
    *out = (fm_health){0};
    out->note = describe(out, NULL, NULL);
    return out->note ? 0 : fm_fail_memory();
}

static bool same(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

fm_track_note *fm_health_update(fm_health *health, fm_health_status status, const char *error,
                                const char *missing)
{
    if (status == health->status && status != FM_UNHEALTHY && same(error, health->note->text) &&
        same(missing, health->note->label))
        return NULL;
    fm_health before = *health;
    health->status = status;
    health->failures = status == FM_UNHEALTHY ? before.failures + 1 : 0;
    health->retry_at = health->failures ? fm_clock_steady() + retry_delay(health->failures) : 0;
    fm_track_note *news = NULL, *note = describe(health, error, missing);
    if ((before.status == FM_HEALTHY) != (status == FM_HEALTHY))
        news = transition(&before, health, error);
    if (note) {
        fm_track_note_free(before.note);
        health->note = note;
    }
    return news;
}

void fm_health_free(fm_health *health)
{
    fm_track_note_free(health->note);
    health->note = NULL;
}
