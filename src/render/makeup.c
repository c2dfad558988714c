#include "render/makeup.h"

static int64_t less(int64_t whole, int64_t part)
{
    return fm_known(part) && whole >= part ? whole - part : FM_UNKNOWN;
}

fm_makeup fm_makeup_of(const fm_session *session, uint32_t index)
{
    const fm_event *event = NULL;
    FM_EACH (each, &session->events)
        if (each->space == index && (!event || each->kind == FM_EVENT_REFUSAL))
            event = each;
    if (!event || session->timeline != FM_TIMELINE_NONE || session->sites.count)
        return (fm_makeup){0};

    const fm_space *space = &session->spaces.items[index];
    const int64_t *levels = event->levels;
    bool split = fm_known(levels[FM_USED]), guessed = space->flags & FM_SPACE_USED_INFERRED;
    const fm_part parts[FM_MOST_PARTS] = {
        {"allocated", levels[FM_ALLOCATED], false, "allocated: live tensors and arrays"},
        {"unallocated", less(levels[FM_RESERVED], levels[FM_ALLOCATED]), false,
         "reserved but unallocated: gaps between them, none large enough"},
        {"hidden", less(levels[FM_USED], levels[FM_RESERVED]), guessed,
         "this process outside its allocator: the context, other libraries"},
        {"others", less(levels[FM_EVERYONE], levels[FM_USED]), guessed,
         "other processes, and the driver"},
        {"hidden", split ? FM_UNKNOWN : less(levels[FM_EVERYONE], levels[FM_RESERVED]), false,
         "outside the allocator: the context, other libraries, other processes"},
        {"free", fm_known(event->free) ? event->free : less(space->limit, levels[FM_EVERYONE]),
         false, "free"},
    };
    fm_makeup makeup = {.event = event};
    int64_t sum = 0;
    for (size_t i = 0; i < FM_MOST_PARTS; i++) {
        if (parts[i].bytes <= 0 && (i + 1 < FM_MOST_PARTS || parts[i].bytes < 0))
            continue;
        makeup.parts[makeup.count++] = parts[i];
        sum = fm_add_known(sum, parts[i].bytes);
    }
    makeup.whole = space->limit > 0 && llabs(sum - space->limit) <= space->limit / 100;
    return makeup;
}
