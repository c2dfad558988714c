#include "render/remarks.h"

#include <string.h>

#include "base/text.h"
#include "model/readings.h"

static int add(fm_remarks *remarks, bool warning, const char *text)
{
    size_t before = remarks->pool.all.count;
    FM_TRY(fm_pool_keep(&text, &remarks->pool, text));
    return remarks->pool.all.count == before
               ? 0
               : FM_PUSH(&remarks->list, (fm_note){.warning = warning, .text = text});
}

/* The probe was there, since the host has lines, and yet a card in use has none. */
static int explain_silent_gpu(fm_remarks *remarks, const fm_session *session)
{
    bool probed = false, silent = false;
    FM_EACH (space, &session->spaces) {
        bool heard = fm_known(space->levels[FM_ALLOCATED].peak);
        silent |= space->kind == FM_SPACE_GPU && (heard || space->levels[FM_USED].peak > 0);
    }
    FM_EACH (site, &session->sites) {
        if (site->space != FM_NONE && session->spaces.items[site->space].kind == FM_SPACE_GPU)
            return 0;
        probed = true;
    }
    FM_EACH (event, &session->events) /* only PyTorch's hook gives a refusal's pool */
        silent &= event->kind != FM_EVENT_REFUSAL || !fm_known(event->levels[FM_RESERVED]);
    if (!probed || !silent)
        return 0;
    return add(remarks, true,
               "GPU lines are unavailable: no memory came from PyTorch's caching allocator. "
               "cudaMallocAsync and other frameworks bypass it.");
}

/* That no driver lists a GPU is noted at the start, before a framework may turn out to have one. */
static int add_note(fm_remarks *remarks, const fm_session *session, const fm_note *note,
                    bool warnings)
{
    if (!fm_text_starts(note->text, FM_NOTE_NO_GPU) || !fm_session_has_gpu(session))
        return note->warning == warnings ? add(remarks, warnings, note->text) : 0;
    char text[512];
    snprintf(text, sizeof text, FM_NOTE_NO_READINGS "%s", note->text + strlen(FM_NOTE_NO_GPU));
    return warnings ? add(remarks, true, text) : 0;
}

int fm_remarks_gather(fm_remarks *out, const fm_job *job)
{
    FM_EACH (warning, &job->warnings)
        FM_TRY(add(out, true, *warning));
    for (int warning = 1; warning >= 0; warning--) {
        FM_EACH (session, &job->sessions) {
            FM_EACH (note, &(*session)->notes)
                FM_TRY(add_note(out, *session, note, warning));
            if (warning)
                FM_TRY(explain_silent_gpu(out, *session));
        }
    }
    return 0;
}

void fm_remarks_free(fm_remarks *remarks)
{
    FM_RELEASE(&remarks->list);
    fm_pool_free(&remarks->pool);
}
