/* What changed between two runs, for the HTML report. */
#include "render/html_data.h"

enum {
    SPACES = 32,
    LINES = 40 /* for each space */
};

static void put_line(fm_json *json, const fm_space_change *space, const fm_line_change *change)
{
    fm_json_array(json, NULL);
    for (int side = 0; side < FM_SIDES; side++) {
        const fm_line *line = &change->sides[side];
        fm_json_object(json, NULL);
        if (line->frame.file)
            fm_html_put_frame(json, space->sessions[side], &line->frame);
        fm_json_known(json, "bytes", line->bytes);
        fm_json_flag(json, "estimated", fm_line_is_estimate(line));
        fm_json_flag(json, "inferred", line->inferred);
        fm_json_object_end(json);
    }
    fm_json_array_end(json);
}

static void put_space(fm_json *json, const fm_diff *diff, const fm_space_change *change)
{
    fm_json_object(json, NULL);
    fm_json_text(json, "name", change->name);
    fm_json_array(json, "sides");
    for (int side = 0; side < FM_SIDES; side++) {
        fm_json_object(json, NULL);
        fm_json_known(json, "session",
                      fm_html_session_index(diff->jobs[side], change->sessions[side]));
        fm_json_known(json, "space", fm_html_index(change->spaces[side]));
        fm_json_flag(json, "atLeast", fm_change_is_bound(change, side, FM_USED));
        fm_json_array(json, "peaks");
        for (fm_level level = 0; level <= FM_USED; level++)
            fm_json_known(json, NULL, fm_change_peak(change, side, level));
        fm_json_array_end(json);
        fm_json_object_end(json);
    }
    fm_json_array_end(json);
    fm_json_array(json, "lines");
    for (size_t i = 0; i < FM_MIN(change->lines.count, LINES); i++)
        if (fm_line_growth(&change->lines.items[i]))
            put_line(json, change, &change->lines.items[i]);
    fm_json_array_end(json);
    fm_json_object_end(json);
}

void fm_html_put_changes(fm_json *json, const fm_diff *diff)
{
    fm_json_array(json, "changes");
    for (size_t i = 0; i < FM_MIN(diff->spaces.count, SPACES); i++)
        put_space(json, diff, &diff->spaces.items[i]);
    fm_json_array_end(json);
}
