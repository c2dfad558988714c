/* The JSON report. docs/report.md describes the keys, none of which may ever be dropped. */
#include "analyze/roles.h"
#include "base/text.h"
#include "formats/json_writer.h"
#include "model/readings.h"
#include "render/phases.h"
#include "render/ranks.h"
#include "render/remarks.h"
#include "render/render.h"

static void put_session(fm_json *json, const fm_session *session)
{
    fm_json_object(json, NULL);
    fm_json_text(json, "id", session->id);
    fm_json_text(json, "status", fm_status_name(session->status));
    fm_json_text(json, "host", session->host);
    fm_json_text(json, "command", session->command);
    fm_json_known(json, "exit_code", session->exit_code);
    fm_json_known(json, "signal", session->signal);
    fm_json_text(json, "job_id", session->job_id);
    fm_json_text(json, "path", session->path);
    fm_json_text(json, "origin", session->origin);
    fm_json_known(json, "pid", session->pid);
    fm_json_known(json, "started_at_ns", session->start_unix_ns);
    fm_json_seconds(json, "duration_seconds", fm_session_clock(session, session->duration));
    fm_json_known(json, "process_count", session->process_count);
    fm_json_object_end(json);
}

/* Puts and frees the lines that a call has just gathered. */
static void put_lines(fm_json *json, const char *key, fm_lines *lines, int rc)
{
    json->out->failed |= rc < 0;
    fm_json_array(json, key);
    FM_EACH (line, lines) {
        fm_json_object(json, NULL);
        fm_json_text(json, "file", line->frame.file);
        fm_json_known(json, "line", line->frame.line);
        fm_json_text(json, "function", line->frame.function);
        fm_json_known(json, "bytes", line->bytes);
        fm_json_text(json, "source", line->frame.source);
        fm_json_flag(json, "estimated", fm_line_is_estimate(line));
        fm_json_flag(json, "inferred", line->inferred);
        fm_json_object_end(json);
    }
    fm_json_array_end(json);
    FM_RELEASE(lines);
}

static void put_peaks(fm_json *json, int64_t used, const fm_gauge *levels)
{
    fm_json_known(json, "used_peak_bytes", used);
    fm_json_known(json, "reserved_peak_bytes", levels[FM_RESERVED].peak);
    fm_json_known(json, "allocated_peak_bytes", levels[FM_ALLOCATED].peak);
}

static void put_processes(fm_json *json, const fm_session *session, uint32_t space)
{
    fm_json_array(json, "processes");
    FM_EACH (share, &session->shares) {
        if (share->space != space || share->process == FM_NONE)
            continue;
        const fm_process *process = &session->processes.items[share->process];
        fm_json_object(json, NULL);
        fm_json_known(json, "pid", process->pid);
        fm_json_known(json, "rank", process->rank);
        fm_json_text(json, "command", process->command);
        put_peaks(json, share->levels[FM_USED].peak, share->levels);
        fm_json_object_end(json);
    }
    fm_json_array_end(json);
}

static const char *used_basis(const fm_space *space)
{
    if (!fm_known(space->levels[FM_USED].peak))
        return NULL;
    if (space->flags & FM_SPACE_WHOLE_DEVICE)
        return "whole_device";
    return space->flags & FM_SPACE_USED_INFERRED ? "inferred" : "exact";
}

static void put_roles(fm_json *json, const fm_session *session, uint32_t space)
{
    fm_roles roles;
    if (!fm_roles_at(&roles, session, space, FM_AT_PEAK)) {
        fm_json_text(json, "peak_by_role", NULL);
        return;
    }
    fm_json_object(json, "peak_by_role");
    fm_json_flag(json, "inferred", true);
    for (fm_role role = 0; role < FM_ROLES; role++)
        fm_json_known(json, fm_role_name(role), roles.bytes[role]);
    fm_json_object_end(json);
}

static void put_space(fm_json *json, const fm_session *session, uint32_t index)
{
    static const char *const moments[] = {"at_peak", "at_oom", "at_end"};
    const fm_space *space = &session->spaces.items[index];
    fm_json_object(json, NULL);
    fm_json_text(json, "name", space->name);
    fm_json_text(json, "host", session->host);
    fm_json_text(json, "session", session->id);
    fm_json_text(json, "uuid", space->uuid);
    fm_json_text(json, "product", space->product);
    fm_json_flag(json, "unified", space->flags & FM_SPACE_UNIFIED);
    fm_json_known(json, "limit_bytes", space->limit);
    put_peaks(json, fm_level_peak(space, FM_USED), space->levels);
    fm_json_flag(json, "used_peak_is_lower_bound", fm_peak_is_bound(session, space));
    fm_json_text(json, "used_basis", used_basis(space));
    fm_json_known(json, "device_used_peak_bytes", fm_level_peak(space, FM_EVERYONE));
    fm_lines lines = {0};
    for (fm_moment moment = 0; moment < FM_MOMENTS; moment++)
        put_lines(json, moments[moment], &lines, fm_lines_at(&lines, session, index, moment));
    put_lines(json, "off_peak", &lines, fm_lines_off_peak(&lines, session, index));
    put_lines(json, "mapped", &lines, fm_lines_mapped(&lines, session, index));
    put_roles(json, session, index);
    put_processes(json, session, index);
    fm_json_object_end(json);
}

static void put_finding(fm_json *json, const fm_finding *finding)
{
    const fm_session *session = finding->session;
    fm_json_object(json, NULL);
    fm_json_text(json, "kind", finding->kind);
    fm_json_text(json, "severity", fm_severity_name(finding->severity));
    fm_json_text(json, "space",
                 finding->space == FM_NONE ? NULL : session->spaces.items[finding->space].name);
    fm_json_text(json, "session", session->id);
    fm_json_known(json, "rank", finding->rank);
    fm_json_text(json, "phase", finding->phase);
    fm_json_seconds(json, "time_seconds", fm_session_clock(session, finding->time));
    fm_json_text(json, "file", finding->place.file);
    fm_json_known(json, "line", finding->place.line);
    fm_json_known(json, "bytes", finding->bytes);
    fm_json_text(json, "holder", finding->holder);
    fm_json_text(json, "message", finding->message);
    fm_json_text(json, "advice", finding->advice);
    fm_json_seconds(json, "from_seconds", finding->from);
    fm_json_seconds(json, "to_seconds", finding->to);
    fm_json_object(json, "evidence");
    for (size_t i = 0; i < FM_EVIDENCE_MAX && finding->evidence[i].key; i++) {
        fm_evidence item = finding->evidence[i];
        (fm_text_ends(item.key, "_seconds") ? fm_json_seconds : fm_json_known)(json, item.key,
                                                                               item.value);
    }
    fm_json_object_end(json);
    fm_json_object_end(json);
}

static void begin(fm_json *json, fm_buf *out, const char *format, const fm_job *job)
{
    fm_json_open(json, out, true);
    fm_json_object(json, NULL);
    fm_json_text(json, "format", format);
    fm_json_known(json, "version", 1);
    fm_remarks remarks = {0};
    out->failed |= fm_remarks_gather(&remarks, job) < 0;
    for (int warning = 1; warning >= 0; warning--) {
        fm_json_array(json, warning ? "warnings" : "notes");
        FM_EACH (note, &remarks.list)
            if (note->warning == warning)
                fm_json_text(json, NULL, note->text);
        fm_json_array_end(json);
    }
    fm_remarks_free(&remarks);
    fm_json_array(json, "sessions");
    FM_EACH (session, &job->sessions)
        put_session(json, *session);
    fm_json_array_end(json);
}

void fm_render_json(fm_buf *out, const fm_job *job, const fm_findings *findings)
{
    fm_json json;
    begin(&json, out, "floodmark.report", job);
    fm_json_array(&json, "spaces");
    FM_EACH (session, &job->sessions)
        for (uint32_t space = 0; space < (*session)->spaces.count; space++)
            put_space(&json, *session, space);
    fm_json_array_end(&json);
    fm_render_phases_json(&json, job);
    fm_render_ranks_json(&json, job);
    fm_json_array(&json, "findings");
    FM_EACH (finding, &findings->list)
        put_finding(&json, finding);
    fm_json_array_end(&json);
    fm_json_object_end(&json);
    fm_json_close(&json);
}

void fm_render_sessions_json(fm_buf *out, const fm_job *job)
{
    fm_json json;
    begin(&json, out, "floodmark.sessions", job);
    fm_json_object_end(&json);
    fm_json_close(&json);
}
