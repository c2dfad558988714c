#include "ledger/pages.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static void *map(size_t size, long flags, long fd, size_t offset)
{
    long pages = syscall(SYS_mmap, NULL, size, (long)(PROT_READ | PROT_WRITE), flags, fd, offset);
    return pages == -1 ? NULL : (void *)pages;
}

void *fm_pages_new(size_t size)
{
    return map(size, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

void *fm_pages_new_unforked(size_t size)
{
    void *pages = fm_pages_new(size);
    if (pages)
        madvise(pages, size, MADV_DONTFORK);
    return pages;
}

void *fm_pages_resize(void *pages, size_t size, size_t new_size)
{
    long moved = syscall(SYS_mremap, pages, size, new_size, (long)MREMAP_MAYMOVE);
    return moved == -1 ? NULL : (void *)moved;
}

void fm_pages_free(void *pages, size_t size)
{
    if (pages)
        syscall(SYS_munmap, pages, size);
}

bool fm_windows_open(fm_window parts[FM_PARTS], int fd, unsigned halvings)
{
    bool mapped = true;
    for (int i = 0; i < FM_PARTS; i++) {
        parts[i] = (fm_window){map(FM_LEDGER_PAGE, MAP_SHARED, fd, fm_part_offset(i, halvings)),
                               FM_LEDGER_PAGE, fm_part_size(i, halvings)};
        mapped = mapped && parts[i].data;
    }
    if (!mapped)
        fm_windows_close(parts);
    return mapped;
}

void fm_windows_close(fm_window parts[FM_PARTS])
{
    for (int i = 0; i < FM_PARTS; i++) {
        fm_pages_free(parts[i].data, parts[i].size);
        parts[i] = (fm_window){0};
    }
}

bool fm_window_reach(fm_window *window, size_t size)
{
    if (size <= window->size)
        return true;
    if (size > window->limit)
        return false;
    size_t grown = window->size;
    while (grown < size)
        grown *= 2;
    void *data = fm_pages_resize(window->data, window->size, grown);
    if (!data)
        return false;
    window->data = data;
    window->size = grown;
    return true;
}
