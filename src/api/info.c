#include <limits.h>

#include "api/options.h"
#include "api/report.h"
#include "os/preload.h"
#include "render/machine.h"

int fm_info_write(FILE *out, const fm_write_options *options)
{
    fm_write_options how;
    fm_options_copy(&how, sizeof how, options);
    char probe[PATH_MAX];
    fm_machine_info info = {.probe = probe};
    fm_buf text = {0};
    if (fm_preload_locate(probe) < 0) {
        snprintf(probe, sizeof probe, "%s", fm_error_message());
        info = (fm_machine_info){.no_probe = probe};
    }

    fm_survey *survey;
    FM_TRY(fm_survey_open(&survey, &(fm_survey_options){.interval_ns = FM_SECOND}));
    fm_survey_refresh(survey, 10 * FM_SECOND);
    int rc = fm_survey_tick(&info.view, survey);
    if (rc == 0) {
        fm_screen screen = fm_screen_for(&text, out);
        if (how.format == FM_FORMAT_JSON)
            fm_render_machine_json(&text, &info);
        else
            fm_render_machine_text(&screen, &info);
        rc = fm_stream_write(out, &text);
    }
    fm_survey_free(survey);
    return rc;
}
