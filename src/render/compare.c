#include "render/compare.h"

#include "base/text.h"
#include "formats/json_writer.h"
#include "render/remarks.h"
#include "render/render.h"

static const char *const side_names[] = {"before", "after"};

static fm_label change_label(int64_t change, bool estimate)
{
    fm_label label;
    snprintf(label.text, sizeof label.text, "%s%c%.20s", estimate ? "~" : "",
             change < 0 ? '-' : '+', fm_bytes_label(llabs(change)).text);
    return label;
}

static void put_peaks(fm_screen *screen, const fm_space_change *change)
{
    static const char *const names[] = {"allocated", "reserved", "used"};
    fm_screen_put(screen, FM_BOLD, "%s", change->name);
    for (int level = FM_USED; level >= FM_ALLOCATED; level--) {
        int64_t before = fm_change_peak(change, FM_BEFORE, level);
        int64_t after = fm_change_peak(change, FM_AFTER, level);
        if ((!fm_known(before) && !fm_known(after)) || level == FM_RESERVED)
            continue;
        bool bounds[] = {fm_change_is_bound(change, FM_BEFORE, level),
                         fm_change_is_bound(change, FM_AFTER, level)};
        fm_screen_pad(screen, FM_MAX(6, screen->column + 1));
        fm_screen_put(screen, FM_PLAIN, "peak %-9s  %10s -> %10s", names[level],
                      fm_bound_label(before, bounds[FM_BEFORE]).text,
                      fm_bound_label(after, bounds[FM_AFTER]).text);
        if (fm_known(before) && fm_known(after) && !bounds[FM_BEFORE] && !bounds[FM_AFTER])
            fm_screen_put(screen, after > before ? FM_YELLOW : FM_PLAIN, "  %s",
                          change_label(after - before, false).text);
        fm_screen_newline(screen);
    }
    if (screen->column)
        fm_screen_newline(screen);
}

static void put_line(fm_screen *screen, const fm_line_change *change)
{
    const fm_line *before = &change->sides[FM_BEFORE], *after = &change->sides[FM_AFTER];
    const fm_frame *frame = after->frame.file ? &after->frame : &before->frame;
    bool estimate = fm_change_is_estimate(change);
    fm_screen_put(screen, fm_line_growth(change) > 0 ? FM_YELLOW : FM_PLAIN, "%14s  ",
                  change_label(fm_line_growth(change), estimate).text);
    fm_buf place = {0};
    fm_place_describe(&place, frame);
    fm_screen_put(screen, FM_BOLD, "%s", fm_buf_string(&place));
    screen->out->failed |= place.failed;
    fm_buf_free(&place);
    if (!before->frame.file || !after->frame.file)
        fm_screen_put(screen, FM_DIM, " (not at peak %s)", side_names[!!before->frame.file]);
    else if (before->frame.line != after->frame.line)
        fm_screen_put(screen, FM_DIM, " (was %d)", before->frame.line);
    fm_screen_pad(screen, FM_MAX(44, screen->column + 2));
    fm_screen_clip(screen, FM_PLAIN, screen->width - screen->column,
                   frame->source ? frame->source : "");
    fm_screen_newline(screen);
}

static void put_remarks(fm_screen *screen, const fm_job *job, const char *prefix, bool notes)
{
    fm_remarks remarks = {0};
    screen->out->failed |= fm_remarks_gather(&remarks, job) < 0;
    FM_EACH (note, &remarks.list) {
        if (!note->warning && !(notes && fm_text_starts(note->text, "Too short")))
            continue;
        fm_screen_put(screen, FM_YELLOW, "%s: ", prefix);
        fm_screen_wrap(screen, FM_PLAIN, screen->column, note->text);
        fm_screen_newline(screen);
    }
    fm_remarks_free(&remarks);
}

void fm_render_diff_text(fm_screen *screen, const fm_diff *diff, int lines)
{
    for (int side = 0; side < FM_SIDES; side++) {
        const fm_session *session = diff->jobs[side]->sessions.items[0];
        fm_screen_put(screen, FM_DIM, "%-7s %s  ", side_names[side],
                      fm_date_label(session->start_unix_ns).text);
        const char *name = session->origin && session->path ? session->path : session->id;
        fm_screen_clip(screen, FM_PLAIN, screen->width - screen->column,
                       session->command ? session->command : name);
        fm_screen_newline(screen);
    }
    fm_screen_newline(screen);
    size_t most = lines ? (size_t)lines : FM_MAX(18 / FM_MAX(diff->spaces.count, 1), 4) - 2;
    FM_EACH (change, &diff->spaces) {
        put_peaks(screen, change);
        int64_t least =
            lines ? 1 : FM_MAX(fm_change_peak(change, FM_AFTER, FM_ALLOCATED) / 500, FM_MIB);
        for (size_t i = 0; i < FM_MIN(most, change->lines.count); i++)
            if (llabs(fm_line_growth(&change->lines.items[i])) >= least)
                put_line(screen, &change->lines.items[i]);
    }
    for (int side = 0; side < FM_SIDES; side++)
        put_remarks(screen, diff->jobs[side], side_names[side], false);
}

static void put_line_json(fm_json *json, const fm_line_change *change)
{
    const fm_line *before = &change->sides[FM_BEFORE], *after = &change->sides[FM_AFTER];
    const fm_frame *frame = after->frame.file ? &after->frame : &before->frame;
    fm_json_object(json, NULL);
    fm_json_text(json, "file", frame->file);
    fm_json_text(json, "function", frame->function);
    fm_json_text(json, "source", frame->source);
    fm_json_known(json, "line_before", before->frame.file ? before->frame.line : FM_UNKNOWN);
    fm_json_known(json, "line_after", after->frame.file ? after->frame.line : FM_UNKNOWN);
    fm_json_known(json, "bytes_before", before->bytes);
    fm_json_known(json, "bytes_after", after->bytes);
    fm_json_flag(json, "estimated", fm_change_is_estimate(change));
    fm_json_object_end(json);
}

static void begin(fm_json *json, fm_buf *out, const char *format)
{
    fm_json_open(json, out, true);
    fm_json_object(json, NULL);
    fm_json_text(json, "format", format);
    fm_json_known(json, "version", 1);
}

static void end(fm_json *json)
{
    fm_json_array_end(json);
    fm_json_object_end(json);
    fm_json_close(json);
}

void fm_render_diff_json(fm_buf *out, const fm_diff *diff)
{
    fm_json json;
    begin(&json, out, "floodmark.diff");
    fm_json_array(&json, "spaces");
    FM_EACH (change, &diff->spaces) {
        fm_json_object(&json, NULL);
        fm_json_text(&json, "name", change->name);
        for (int side = 0; side < FM_SIDES; side++) {
            fm_json_object(&json, side_names[side]);
            fm_json_known(&json, "used_peak_bytes", fm_change_peak(change, side, FM_USED));
            fm_json_flag(&json, "used_peak_is_lower_bound",
                         fm_change_is_bound(change, side, FM_USED));
            fm_json_known(&json, "reserved_peak_bytes", fm_change_peak(change, side, FM_RESERVED));
            fm_json_known(&json, "allocated_peak_bytes",
                          fm_change_peak(change, side, FM_ALLOCATED));
            fm_json_object_end(&json);
        }
        fm_json_array(&json, "lines");
        FM_EACH (line, &change->lines)
            put_line_json(&json, line);
        fm_json_array_end(&json);
        fm_json_object_end(&json);
    }
    end(&json);
}

void fm_render_gates_text(fm_screen *screen, const fm_gates *gates, const fm_job *job)
{
    FM_EACH (gate, &gates->list) {
        fm_screen_put(screen, gate->passed ? FM_PLAIN : FM_RED, gate->passed ? "ok    " : "FAIL  ");
        fm_screen_wrap(screen, FM_PLAIN, screen->column, gate->message);
        fm_screen_newline(screen);
    }
    put_remarks(screen, job, "note", true);
}

void fm_render_gates_json(fm_buf *out, const fm_gates *gates, const fm_job *job)
{
    fm_json json;
    begin(&json, out, "floodmark.check");
    fm_json_flag(&json, "passed", fm_gates_passed(gates));
    fm_remarks remarks = {0};
    out->failed |= fm_remarks_gather(&remarks, job) < 0;
    fm_json_array(&json, "warnings");
    FM_EACH (note, &remarks.list)
        if (note->warning)
            fm_json_text(&json, NULL, note->text);
    fm_json_array_end(&json);
    fm_remarks_free(&remarks);
    fm_json_array(&json, "gates");
    FM_EACH (gate, &gates->list) {
        fm_json_object(&json, NULL);
        fm_json_text(&json, "gate", gate->name);
        fm_json_flag(&json, "passed", gate->passed);
        fm_json_text(&json, "message", gate->message);
        fm_json_object_end(&json);
    }
    end(&json);
}
