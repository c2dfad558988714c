/* The timeline as a table: a row for each space and change. */
#include <inttypes.h>

#include "formats/csv.h"
#include "model/rows.h"
#include "render/export/export.h"

static void put_number(fm_buf *out, int64_t value)
{
    if (fm_known(value))
        fm_buf_printf(out, ",%" PRId64, value);
    else
        fm_buf_text(out, ",");
}

static void put_space(fm_export *export, const fm_session *session, uint32_t index)
{
    const fm_space *space = &session->spaces.items[index];
    fm_buf *out = &export->text;
    fm_rows rows = {.session = session, .space = index};
    for (fm_row row; fm_rows_next(&row, &rows);) {
        const char *texts[] = {session->id, session->host, space->name};
        for (size_t i = 0; i < FM_COUNT(texts); i++) {
            fm_csv_put(out, texts[i]);
            fm_buf_text(out, ",");
        }
        bool timed = session->timeline == FM_TIMELINE_CLOCK;
        if (timed)
            fm_buf_printf(out, "%" PRId64 ".%06d", row.time / FM_SECOND,
                          (int)(row.time % FM_SECOND / 1000));
        put_number(out, timed && fm_known(session->start_unix_ns)
                            ? session->start_unix_ns + row.time
                            : FM_UNKNOWN);
        for (int level = 0; level < FM_LEVELS; level++)
            put_number(out, row.levels[level]);
        put_number(out, space->limit);
        fm_buf_text(out, "\n");
        fm_export_drain(export, false);
    }
}

int fm_export_csv(fm_export *export)
{
    fm_buf_text(&export->text, "session,host,space,time_seconds,timestamp_ns,allocated_bytes,"
                               "reserved_bytes,used_bytes,device_used_bytes,limit_bytes\n");
    FM_EACH (session, &export->job->sessions)
        for (uint32_t i = 0; i < (*session)->spaces.count; i++)
            if (fm_export_wants(export, &(*session)->spaces.items[i]))
                put_space(export, *session, i);
    return 0;
}
