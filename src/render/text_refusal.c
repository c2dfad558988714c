#include "render/text_refusal.h"

#include "render/text_space.h"

static int64_t less(int64_t whole, int64_t part)
{
    return fm_known(part) && whole >= part ? whole - part : FM_UNKNOWN;
}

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

/* The parts add up to the limit. */
static int put_parts(fm_screen *screen, const fm_space *space, const fm_event *event, int rows)
{
    const int64_t *levels = event->levels;
    bool split = fm_known(levels[FM_USED]), guessed = space->flags & FM_SPACE_USED_INFERRED;
    const struct {
        int64_t bytes;
        bool guessed;
        const char *meaning;
    } parts[] = {
        {levels[FM_ALLOCATED], false, "allocated: live tensors and arrays"},
        {less(levels[FM_RESERVED], levels[FM_ALLOCATED]), false,
         "reserved but unallocated: gaps between them, none large enough"},
        {less(levels[FM_USED], levels[FM_RESERVED]), guessed,
         "this process outside its allocator: the context, other libraries"},
        {less(levels[FM_EVERYONE], levels[FM_USED]), guessed, "other processes, and the driver"},
        {split ? FM_UNKNOWN : less(levels[FM_EVERYONE], levels[FM_RESERVED]), false,
         "outside the allocator: the context, other libraries, other processes"},
        {fm_known(event->free) ? event->free : less(space->limit, levels[FM_EVERYONE]), false,
         "free"},
    };
    int used = 0;
    for (size_t i = 0; i < FM_COUNT(parts) && used < rows; i++) {
        if (parts[i].bytes <= 0 && (i + 1 < FM_COUNT(parts) || parts[i].bytes < 0))
            continue;
        char size[48];
        snprintf(size, sizeof size, "%s%s", parts[i].guessed ? "~" : "",
                 fm_bytes_label(parts[i].bytes).text);
        fm_screen_put(screen, FM_PLAIN, "%*s  ", FM_AMOUNT_WIDTH, size);
        fm_screen_clip(screen, FM_PLAIN, screen->width - screen->column, parts[i].meaning);
        fm_screen_newline(screen);
        used++;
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
    const fm_event *event = NULL;
    FM_EACH (each, &session->events)
        if (each->space == space && (!event || each->kind == FM_EVENT_REFUSAL))
            event = each;
    if (!event || session->timeline != FM_TIMELINE_NONE || session->sites.count)
        return false;
    put_request(screen, &session->spaces.items[space], event);
    const fm_frame *frame = fm_stacks_user_frame(&session->stacks, event->stack);
    int used = put_parts(screen, &session->spaces.items[space], event, rows);
    if (frame && used < rows)
        put_line(screen, session, frame);
    return true;
}
