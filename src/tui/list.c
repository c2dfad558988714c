#include "tui/list.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "tui/terminal.h"

static int clamp(int value, int most)
{
    return FM_MAX(FM_MIN(value, most), 0);
}

static int step_of(int key, int rows)
{
    switch (key) {
    case TUI_UP:
        return -1;
    case TUI_DOWN:
        return 1;
    case TUI_PAGE_UP:
        return -FM_MAX(rows - 1, 1);
    case TUI_PAGE_DOWN:
        return FM_MAX(rows - 1, 1);
    case TUI_HOME:
        return -INT_MAX / 2;
    case TUI_END:
        return INT_MAX / 2;
    default:
        return 0;
    }
}

int tui_list_fit(tui_list *list, size_t count, int rows)
{
    list->count = (int)count;
    list->rows = rows;
    list->picked = clamp(list->picked, list->count - 1);
    list->first = FM_MAX(FM_MIN(list->first, list->picked), list->picked - rows + 1);
    list->first = clamp(list->first, list->count - rows);
    return FM_MIN(list->first + rows, list->count);
}

tui_pen tui_list_row(const tui_list *list, tui_box box, int item)
{
    tui_pen pen = tui_row(box, item - list->first);
    pen.selected = item == list->picked;
    tui_pen ground = pen;
    if (pen.selected)
        tui_repeat(&ground, TUI_PLAIN, " ", box.width);
    return pen;
}

bool tui_list_key(tui_list *list, int key)
{
    int step = step_of(key, list->rows);
    list->picked = clamp(list->picked + step, list->count - 1);
    return step;
}

void tui_page_begin(tui_page *page, tui_box box)
{
    page->first = clamp(page->first, page->row - box.height);
    page->box = box;
    page->row = 0;
}

tui_pen tui_page_row(tui_page *page)
{
    return tui_row(page->box, page->row++ - page->first);
}

void tui_page_wrap(tui_page *page, tui_ink ink, int indent, const char *text)
{
    int room = FM_MAX(FM_MIN(page->box.width, 120) - indent, 10);
    while (*text) {
        const char *end = text, *space = NULL;
        for (int width = 0; *end;) {
            const char *next = end;
            char one[5] = "";
            fm_text_next(&next);
            memcpy(one, end, (size_t)(next - end));
            space = *end == ' ' ? end : space;
            if ((width += next - end == 1 ? 1 : tui_width(one)) > room)
                break;
            end = next;
        }
        end = *end && space > text ? space : end;
        tui_pen pen = tui_page_row(page);
        pen.x += indent;
        tui_put(&pen, ink, "%.*s", (int)(end - text), text);
        text = end + strspn(end, " ");
    }
}

void tui_page_end(const tui_page *page)
{
    tui_pen pen = tui_row(page->box, page->box.height - 1);
    if (page->first + page->box.height < page->row)
        tui_put_last(&pen, TUI_ACCENT, tui_symbol(" ↓ more", " v more"));
}

bool tui_page_key(tui_page *page, int key)
{
    int step = step_of(key, page->box.height);
    page->first = clamp(page->first + step, page->row - page->box.height);
    return step;
}

void tui_notice(tui_box box, const char *text)
{
    tui_page page = {0};
    tui_take(&box, box.height > 3 ? 1 : 0);
    tui_page_begin(&page, box);
    tui_page_wrap(&page, TUI_DIM, 2, text);
}
