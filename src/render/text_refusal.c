#include "render/text_refusal.h"

#include "render/makeup.h"
#include "render/text_space.h"

static void put_request(fm_screen *screen, const fm_space *space, const fm_event *event)
{
    if (event->kind == FM_EVENT_OOM_KILL && fm_known(event->bytes))
        fm_screen_put(screen, FM_PLAIN, "a process was killed while it used %s",
                      fm_bytes_label(event->bytes).text);
    else if (event->kind == FM_EVENT_OOM_KILL)
        fm_screen_put(screen, FM_PLAIN, "a process was killed; the log gives no size");
    else if (fm_known(event->bytes))
        fm_screen_put(screen, FM_PLAIN, "refused %s", fm_bytes_label(event->bytes).text);
    else
        fm_screen_put(screen, FM_PLAIN, "refused a request of unknown size");
    if (fm_known(space->limit))
        fm_screen_put(screen, FM_PLAIN, "; it has %s in all", fm_bytes_label(space->limit).text);
    fm_screen_newline(screen);
}

static int put_parts(fm_screen *screen, const fm_makeup *makeup, int rows)
{
    int used = 0;
    for (const fm_part *part = makeup->parts; used < FM_MIN(makeup->count, rows); part++, used++) {
        char size[48];
        snprintf(size, sizeof size, "%s%s", part->guessed ? "~" : "",
                 fm_bytes_label(part->bytes).text);
        fm_screen_put(screen, FM_PLAIN, "%*s  ", FM_AMOUNT_WIDTH, size);
        fm_screen_clip(screen, FM_PLAIN, screen->width - screen->column, part->meaning);
        fm_screen_newline(screen);
    }
    return used;
}

static void put_line(fm_screen *screen, const fm_session *session, const fm_frame *frame)
{
    fm_buf place = {0};
    fm_shorten_place(&place, session, frame);
    fm_screen_put(screen, FM_DIM, "%*s  ", FM_AMOUNT_WIDTH, "asked by");
    fm_screen_put(screen, FM_BOLD, "%s", fm_buf_string(&place));
    if (frame->source) {
        fm_screen_put(screen, FM_PLAIN, "  ");
        fm_screen_clip(screen, FM_PLAIN, screen->width - screen->column, frame->source);
    }
    fm_screen_newline(screen);
    screen->out->failed |= place.failed;
    fm_buf_free(&place);
}

bool fm_render_refusal(fm_screen *screen, const fm_session *session, uint32_t space, int rows)
{
    fm_makeup makeup = fm_makeup_of(session, space);
    const fm_event *event = makeup.event;
    if (!event)
        return false;
    put_request(screen, &session->spaces.items[space], event);
    const fm_frame *frame = fm_stacks_user_frame(&session->stacks, event->stack);
    int used = put_parts(screen, &makeup, rows);
    if (frame && used < rows)
        put_line(screen, session, frame);
    return true;
}
