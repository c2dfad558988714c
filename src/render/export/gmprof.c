/* One space's timeline as gmprof's .dat. */
#include "formats/gmprof.h"

#include "base/text.h"
#include "model/rows.h"
#include "render/export/export.h"

int fm_export_gmprof(fm_export *export)
{
    fm_rows rows = {0};
    FM_TRY(fm_export_choose(&rows.session, &rows.space, export, false));
    const fm_session *session = rows.session;
    const fm_space *space = &session->spaces.items[rows.space];
    fm_level level = fm_space_main_level(space);
    int64_t start = session->start_unix_ns;
    fm_gmprof_put_header(&export->text, NULL, FM_MAX(session->pid, 0), true,
                         space->name + (fm_text_starts(space->name, "gpu") ? 3 : 0),
                         FM_MAX(session->interval, 0), start);
    for (fm_row row; fm_rows_next(&row, &rows);) {
        if (fm_known(row.levels[level]))
            fm_gmprof_put_row(&export->text, start + row.time, row.levels[level],
                              level == FM_EVERYONE || (space->flags & FM_SPACE_WHOLE_DEVICE));
        fm_export_drain(export, false);
    }
    return 0;
}
