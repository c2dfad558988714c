#include "tui/alerts.h"

#include <stdio.h>
#include <string.h>

/* A job that hovers about a threshold passes it once: it must first stay this far below. */
#define SLACK_PERCENT 2
#define CALM (10 * FM_SECOND)

int tui_thresholds_parse(tui_thresholds *out, const char *text)
{
    char *rest;
    tui_thresholds read = {.warning = strtod(text, &rest)};
    read.critical = strtod(rest + strspn(rest, "%, "), &rest);
    if (rest[strspn(rest, "% ")] ||
        !(read.warning > 0 && read.warning < read.critical && read.critical <= 100))
        return fm_fail(FM_EINVALID,
                       "thresholds are two rising percentages such as 80,95, not \"%s\"", text);
    *out = read;
    return 0;
}

fm_severity tui_severity_of(tui_thresholds thresholds, int64_t bytes, int64_t limit)
{
    double percent = limit > 0 ? 100 * (double)bytes / (double)limit : 0;
    return percent >= thresholds.critical  ? FM_CRITICAL
           : percent >= thresholds.warning ? FM_WARNING
                                           : FM_INFO;
}

fm_level tui_fullest_level(const fm_space *space)
{
    fm_level main = fm_space_main_level(space);
    return space->levels[FM_EVERYONE].peak > space->levels[main].peak ? FM_EVERYONE : main;
}

static int add_crossings(tui_alerts *out, const fm_session *session, uint32_t index,
                         fm_severity severity, double percent)
{
    const fm_space *space = &session->spaces.items[index];
    fm_level level = tui_fullest_level(space);
    const fm_series *series = &space->levels[level].series;
    double mark = (double)space->limit * percent / 100;
    double clear = (double)space->limit * FM_MAX(percent - SLACK_PERCENT, percent / 2) / 100;
    if (space->limit <= 0 || (double)space->levels[level].peak < mark)
        return 0;
    int64_t calm_since = -CALM;
    bool above = false;
    FM_EACH (point, &series->points) {
        above &= calm_since == INT64_MAX || point->time - calm_since < CALM;
        if (!above && (double)point->high >= mark) {
            tui_alert alert = {session, index, FM_UNKNOWN, severity, point->time, ""};
            snprintf(alert.text, sizeof alert.text, "passed %g%%: %s of %s%s", percent,
                     fm_bytes_label(point->high).text, fm_bytes_label(space->limit).text,
                     level == FM_EVERYONE ? ", counting all jobs" : "");
            FM_TRY(FM_PUSH(out, alert));
            above = true;
        }
        if (!fm_known(point->last) || (double)point->last >= clear)
            calm_since = INT64_MAX;
        else if (calm_since == INT64_MAX || (double)point->high >= clear)
            calm_since = point->time;
    }
    return 0;
}

static int add_events(tui_alerts *out, const fm_session *session)
{
    FM_EACH (event, &session->events) {
        tui_alert alert = {session,     event->space, fm_event_rank(session, event),
                           FM_CRITICAL, event->time,  "had a process killed for lack of memory"};
        if (event->space == FM_NONE ||
            (event->kind != FM_EVENT_REFUSAL && event->kind != FM_EVENT_OOM_KILL &&
             event->kind != FM_EVENT_ALERT))
            continue;
        if (event->kind == FM_EVENT_ALERT) {
            alert.severity = event->flags & FM_EVENT_CRITICAL ? FM_CRITICAL : FM_WARNING;
            snprintf(alert.text, sizeof alert.text, "logged: %s", event->text);
        }
        if (event->kind == FM_EVENT_REFUSAL)
            snprintf(alert.text, sizeof alert.text, "refused a request%s%s",
                     fm_known(event->bytes) ? " for " : "",
                     fm_known(event->bytes) ? fm_bytes_label(event->bytes).text : "");
        FM_TRY(FM_PUSH(out, alert));
    }
    return 0;
}

static int newest_first(const void *left, const void *right)
{
    const tui_alert *a = left, *b = right;
    int64_t first = a->session->start_unix_ns + a->time;
    int64_t second = b->session->start_unix_ns + b->time;
    return first != second ? (first < second) - (first > second)
                           : (int)b->severity - (int)a->severity;
}

int tui_alerts_gather(tui_alerts *out, const fm_job *job, tui_thresholds thresholds)
{
    out->count = 0;
    FM_EACH (session, &job->sessions) {
        for (uint32_t i = 0; i < (*session)->spaces.count; i++) {
            FM_TRY(add_crossings(out, *session, i, FM_WARNING, thresholds.warning));
            FM_TRY(add_crossings(out, *session, i, FM_CRITICAL, thresholds.critical));
        }
        FM_TRY(add_events(out, *session));
    }
    FM_SORT(out, newest_first);
    return 0;
}
