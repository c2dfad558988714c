/* A ledger's writers and its reader as threads, for ThreadSanitizer. It knows memory by address, so
 * all are given the same mapping: link with --wrap=fm_windows_open,--wrap=fm_windows_close. */
#include <pthread.h>

#include "base/lock.h"
#include "check.h"
#include "ledger/writer.h"

enum {
    WRITERS = 4,
    STEPS = 200000,
    LINES = 3000
};

static fm_writer writer;
static fm_lock lock; /* as the probe takes it */
static int steps_taken;
static atomic_int writing = WRITERS;

bool open_shared(fm_window parts[FM_PARTS], int fd,
                 unsigned halvings) __asm__("__wrap_fm_windows_open");
bool open_shared(fm_window parts[FM_PARTS], int fd, unsigned halvings)
{
    (void)fd;
    static char *file;
    if (!file)
        file = fm_pages_new(fm_part_offset(FM_PARTS, halvings));
    for (int i = 0; file && i < FM_PARTS; i++)
        parts[i] = (fm_window){file + fm_part_offset(i, halvings), fm_part_size(i, halvings),
                               fm_part_size(i, halvings)};
    return file != NULL;
}

void close_shared(fm_window parts[FM_PARTS]) __asm__("__wrap_fm_windows_close");
void close_shared(fm_window parts[FM_PARTS])
{
    (void)parts;
}

static uint32_t site_of(uint32_t space, int line)
{
    char file[32];
    uint32_t name = fm_writer_name(&writer, file, (size_t)snprintf(file, sizeof file, "%d", line));
    uint32_t node = fm_writer_node(&writer, (fm_shared_node){FM_NONE, name, name, line});
    return fm_writer_site(&writer, space, node, 0);
}

/* Each step keeps one byte on the host. */
static void take_step(int step)
{
    static uint32_t gpu = FM_NONE;
    uint32_t site = site_of(FM_LEDGER_HOST, step % (1 + step * LINES / STEPS));
    fm_writer_change(&writer, site, FM_MIB + 1, 4096);
    if (step % 1000 == 0)
        fm_writer_refuse(&writer, site, FM_GIB);
    fm_writer_change(&writer, site, -FM_MIB, 4096);
    if (step % 10000 == 5000)
        gpu = fm_writer_gpu(&writer, step, "GPU-1", "0000:3b:00.0");
    if (gpu != FM_NONE) {
        fm_writer_report(&writer, gpu, site_of(gpu, 1), 2, 4096, (fm_totals){step, STEPS});
        fm_writer_shift(&writer, site_of(gpu, 1), -1);
    }
    if (step == STEPS / 2) {
        fm_writer_flag(&writer, FM_LEDGER_POOLED);
        fm_writer_end(&writer);
    }
}

static void *write_all(void *unused)
{
    for (int i = 0; i < STEPS / WRITERS; i++) {
        fm_lock_take(&lock);
        take_step(steps_taken++);
        fm_lock_release(&lock);
    }
    writing--;
    return unused;
}

int main(void)
{
    fm_ledger *ledger;
    const fm_ledger_view *view;
    pthread_t threads[WRITERS];
    int fd = fm_writer_open(&writer, &(fm_shared_process){0}, SIZE_MAX);
    CHECK(fd >= 0 && fm_ledger_open(&ledger, fd, 1) == 0);
    for (int i = 0; i < WRITERS; i++)
        CHECK(pthread_create(&threads[i], NULL, write_all, NULL) == 0);

    static int64_t counted[2 * LINES];
    int64_t total = 0;
    for (bool last = false; !last;) {
        last = !writing;
        CHECK(fm_ledger_poll(&view, ledger) == 0);
        CHECK(fm_ledger_held_since_poll(ledger, FM_LEDGER_HOST) <= STEPS + FM_MIB);
        fm_ledger_peak_watch(ledger, FM_LEDGER_HOST, view->spaces[FM_LEDGER_HOST].allocated);
        for (size_t i = 0; i < view->changed_count; i++) {
            fm_ledger_site site;
            fm_ledger_node node;
            fm_ledger_site_get(&site, ledger, view->changed[i]);
            fm_ledger_node_get(&node, ledger, site.stack);
            CHECK(strtol(node.file, NULL, 10) == node.line);
            total += site.space == FM_LEDGER_HOST ? site.live - counted[view->changed[i]] : 0;
            counted[view->changed[i]] = site.live;
        }
    }
    for (int i = 0; i < WRITERS; i++)
        pthread_join(threads[i], NULL);
    CHECK(total == STEPS && view->spaces[FM_LEDGER_HOST].allocated == STEPS);
    CHECK(view->spaces[FM_LEDGER_HOST].peak == STEPS + FM_MIB);
    fm_ledger_free(ledger);
    return 0;
}
