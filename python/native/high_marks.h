/* High-water marks of one source, each since its own opening. The source's lock guards them. */
#pragma once

#include "ledger/writer.h"

typedef struct fm_high_mark {
    fm_totals high;
    struct fm_high_mark *next, **link;
} fm_high_mark;

static inline void fm_high_marks_add(fm_high_mark **marks, fm_high_mark *mark, fm_totals now)
{
    *mark = (fm_high_mark){now, *marks, marks};
    if (mark->next)
        mark->next->link = &mark->next;
    *marks = mark;
}

static inline void fm_high_marks_remove(fm_high_mark *mark)
{
    *mark->link = mark->next;
    if (mark->next)
        mark->next->link = mark->link;
}

static inline void fm_high_marks_raise(fm_high_mark *marks, fm_totals to)
{
    for (fm_high_mark *mark = marks; mark; mark = mark->next)
        mark->high = (fm_totals){FM_MAX(mark->high.allocated, to.allocated),
                                 FM_MAX(mark->high.reserved, to.reserved)};
}
