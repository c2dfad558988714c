#include "render/remarks.h"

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

int fm_remarks_gather(fm_remarks *out, const fm_job *job)
{
    FM_EACH (warning, &job->warnings)
        FM_TRY(add(out, true, *warning));
    for (int warning = 1; warning >= 0; warning--) {
        FM_EACH (session, &job->sessions) {
            FM_EACH (note, &(*session)->notes)
                if (note->warning == warning)
                    FM_TRY(add(out, warning, note->text));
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
