/* Things that scroll: a list with one item picked, and a page of wrapped text. */
#pragma once

#include "tui/draw.h"

typedef struct tui_list {
    int picked, first;
    int count, rows; /* as last drawn */
} tui_list;

/* Scrolls so that the picked item shows, and returns the index after the last that does. */
int tui_list_fit(tui_list *list, size_t count, int rows);

/* The pen for an item's row. */
tui_pen tui_list_row(const tui_list *list, tui_box box, int item);

/* Each returns whether it had a use for the key. */
bool tui_list_key(tui_list *list, int key);

typedef struct tui_page {
    tui_box box;
    int first, row;
} tui_page;

void tui_page_begin(tui_page *page, tui_box box);
tui_pen tui_page_row(tui_page *page);
void tui_page_wrap(tui_page *page, tui_ink ink, int indent, const char *text);
void tui_page_end(const tui_page *page);
bool tui_page_key(tui_page *page, int key);

/* Says why a box is empty. */
void tui_notice(tui_box box, const char *text);
