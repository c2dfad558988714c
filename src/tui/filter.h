/* Which ranks are shown. A zeroed filter passes all. */
#pragma once

#include "model/session.h"

typedef struct tui_filter {
    struct {
        int first, last;
    } ranges[32];
    size_t count;
    char text[128];
} tui_filter;

/* "all", "0,2" or "0-3,8". */
int tui_filter_parse(tui_filter *out, const char *text);

/* What belongs to no rank always passes. */
bool tui_filter_passes(const tui_filter *filter, int rank);

/* False for a space that only other ranks use. */
bool tui_filter_passes_space(const tui_filter *filter, const fm_session *session, uint32_t space);
