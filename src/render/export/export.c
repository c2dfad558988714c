#include "render/export/export.h"

#include <string.h>

#include "formats/prometheus.h"

void fm_export_drain(fm_export *export, bool all)
{
    fm_buf *text = &export->text;
    if (text->failed || !text->size || (!all && text->size < FM_MIB))
        return;
    if (!export->error && fwrite(text->data, 1, text->size, export->stream) < text->size)
        export->error = errno;
    fm_buf_clear(text);
}

bool fm_export_wants(const fm_export *export, const fm_space *space)
{
    return !export->space || strcmp(export->space, space->name) == 0;
}

static bool has_lines(const fm_session *session, uint32_t space)
{
    FM_EACH (site, &session->sites)
        if (site->space == space)
            return true;
    return false;
}

int fm_export_choose(const fm_session **session, uint32_t *space, const fm_export *export,
                     bool lines)
{
    int64_t best = FM_UNKNOWN;
    FM_EACH (each, &export->job->sessions) {
        for (uint32_t i = 0; i < (*each)->spaces.count; i++) {
            const fm_space *candidate = &(*each)->spaces.items[i];
            int64_t peak = candidate->levels[fm_space_main_level(candidate)].peak;
            if (!fm_export_wants(export, candidate) ||
                (lines ? !has_lines(*each, i) : !fm_known(peak)) ||
                (!export->space && candidate->kind == FM_SPACE_SHM))
                continue;
            int64_t weight = FM_MAX(peak, 0) + (candidate->kind == FM_SPACE_GPU ? FM_BYTES_MAX : 0);
            if (weight > best) {
                best = weight;
                *session = *each;
                *space = i;
            }
        }
    }
    const fm_session *named = fm_known(best) ? *session : export->job->sessions.items[0];
    const char *name = named->path ? named->path : "the job";
    if (!fm_known(best))
        return fm_fail(FM_EINPUT, "%s has no %s to export%s%s", name, lines ? "stacks" : "readings",
                       export->space ? " on " : "", export->space ? export->space : "");
    if (!lines && (named->timeline != FM_TIMELINE_CLOCK || !fm_known(named->start_unix_ns)))
        return fm_fail(FM_EINPUT,
                       "%s does not say when its readings were taken, which this format needs: "
                       "export it as csv or perfetto",
                       name);
    return 0;
}

int fm_export_prometheus(fm_export *export)
{
    if (export->space)
        return fm_fail(FM_EINVALID, "the prometheus format always has every space");
    fm_prometheus_write(&export->text, export->job->sessions.items, export->job->sessions.count);
    return 0;
}
