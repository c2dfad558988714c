#include "ledger/reader.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/vec.h"
#include "ledger/annex.h"

/* A poll repeats until a round meets no update. Each round copies only what changed during the one
 * before. If the writer never pauses, the next poll corrects the little that was in flight. */
enum {
    MAX_ROUNDS = 16
};

typedef struct site_copy {
    fm_shared_site site;
    uint64_t poll;  /* the last that listed it as changed */
    uint64_t round; /* the last that copied it */
} site_copy;

struct fm_ledger {
    fm_window parts[FM_PARTS];
    fm_shared_header *header;
    fm_ledger_view view;
    struct {
        uint64_t peak, refusal;
    } epochs[FM_LEDGER_SPACES];
    uint64_t end_epoch, log_count, event_count, poll, round;
    uint32_t name_bytes;
    FM_VEC(site_copy) sites;
    FM_VEC(uint32_t) changed; /* has room for every site */
    FM_VEC(fm_ledger_event) events;
    FM_VEC(char) names; /* those of the last node asked for */
};

static int64_t size_in_range(int64_t bytes)
{
    return FM_MIN(FM_MAX(bytes, 0), FM_BYTES_MAX);
}

static int64_t size_or_unknown(int64_t bytes)
{
    return fm_known(bytes) ? size_in_range(bytes) : FM_UNKNOWN;
}

/* Only a copy is checked and used: the original may change between the two. It goes by whole
 * words, since memcpy could take half of a figure from before a change and half from after. */
static void copy_shared(void *out, const void *shared, size_t size)
{
    typedef uint64_t __attribute__((may_alias)) word;
    for (size_t i = 0; i < size / sizeof(word); i++) {
        word value = __atomic_load_n((const word *)shared + i, __ATOMIC_RELAXED);
        memcpy((char *)out + i * sizeof value, &value, sizeof value);
    }
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
}

_Static_assert((sizeof(fm_shared_process) | sizeof(fm_shared_space) | sizeof(fm_shared_site) |
                sizeof(fm_shared_node) | sizeof(fm_ledger_event)) %
                       sizeof(uint64_t) ==
                   0,
               "copy_shared() needs whole words");

void fm_shared_text(char *out, const char *shared, size_t size)
{
    memcpy(out, shared, size);
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    out[size - 1] = '\0';
}

static void read_identity(fm_ledger_process *out, const fm_shared_header *header, int pid)
{
    fm_shared_process process;
    copy_shared(&process, &header->process, sizeof process);
    *out = (fm_ledger_process){
        .pid = pid,
        .parent = process.pid == pid && process.parent > 0 ? process.parent : FM_UNKNOWN,
        .forked = process.forked != 0,
        .created_ns = FM_MAX(process.created_ns, 0),
        .loaded_wall_ns = FM_MAX(process.loaded_wall_ns, 0),
        .rank = FM_MAX(process.rank, FM_UNKNOWN),
    };
    fm_shared_text(out->command, process.command, sizeof out->command);
    fm_shared_text(out->directory, process.directory, sizeof out->directory);
}

/* The file's size gives its layout. Unsealed or on huge pages, reading it could raise SIGBUS. */
static bool find_layout(unsigned *halvings, int fd)
{
    struct stat file;
    struct statfs system;
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &file) < 0 || fstatfs(fd, &system) < 0 ||
        system.f_type == HUGETLBFS_MAGIC)
        return false;
    for (*halvings = 0; *halvings <= FM_LEDGER_MAX_HALVINGS; ++*halvings)
        if ((size_t)file.st_size == fm_part_offset(FM_PARTS, *halvings))
            return true;
    return false;
}

int fm_ledger_open(fm_ledger **out, int fd, int pid)
{
    unsigned halvings;
    if (!find_layout(&halvings, fd))
        return fm_fail(FM_EINPUT, "process %d sent something other than a ledger", pid);
    fm_ledger *ledger = calloc(1, sizeof *ledger);
    if (!ledger)
        return fm_fail_memory();
    int status = 0;
    if (!fm_windows_open(ledger->parts, fd, halvings))
        status = fm_fail_errno(FM_ESYSTEM, "cannot map the ledger of process %d", pid);
    else if ((ledger->header = ledger->parts[FM_PART_HEADER].data)->magic != FM_LEDGER_MAGIC)
        status = fm_fail(FM_EINPUT, "process %d has the probe of another Floodmark", pid);
    else
        status = FM_RESERVE(&ledger->names, 2 * FM_LEDGER_NAME_MAX);
    if (status < 0) {
        fm_ledger_free(ledger);
        return status;
    }
    read_identity(&ledger->view.process, ledger->header, pid);
    for (int i = 0; i < FM_LEDGER_SPACES; i++)
        ledger->view.spaces[i].reserved = ledger->view.spaces[i].reserved_high = FM_UNKNOWN;
    *out = ledger;
    return 0;
}

void fm_ledger_free(fm_ledger *ledger)
{
    if (!ledger)
        return;
    fm_windows_close(ledger->parts);
    FM_RELEASE(&ledger->sites);
    FM_RELEASE(&ledger->changed);
    FM_RELEASE(&ledger->events);
    FM_RELEASE(&ledger->names);
    free(ledger);
}

/* Takes the writer's high or low mark, without dirtying its cache line when there is none. */
static int64_t take_mark(int64_t *shared, int64_t none)
{
    return FM_SHARED_LOAD(*shared) == none ? none : FM_SHARED_SWAP(*shared, none);
}

static void read_space(fm_ledger *ledger, uint32_t index)
{
    fm_shared_space *shared = &ledger->header->spaces[index], space;
    fm_ledger_space *out = &ledger->view.spaces[index];
    int64_t allocated_high = size_in_range(take_mark(&shared->allocated_high, 0));
    int64_t reserved_high = size_or_unknown(take_mark(&shared->reserved_high, FM_UNKNOWN));
    int64_t allocated_low = size_in_range(take_mark(&shared->allocated_low, FM_BYTES_MAX));
    /* First, so that no peak counts as seen before its size has been. */
    uint64_t peak_epoch = FM_SHARED_LOAD(shared->peak_epoch);
    copy_shared(&space, shared, sizeof space);

    if (index >= FM_LEDGER_FIRST_GPU && !out->active) {
        out->ordinal = FM_MAX(space.ordinal, space.active ? 0 : FM_UNKNOWN);
        fm_shared_text(out->uuid, space.uuid, sizeof out->uuid);
        fm_shared_text(out->pci, space.pci, sizeof out->pci);
    }
    out->active |= space.active != 0;
    out->allocated = size_in_range(space.allocated);
    out->allocated_high = FM_MAX(out->allocated_high, FM_MAX(allocated_high, out->allocated));
    out->allocated_low = FM_MIN(out->allocated_low, FM_MIN(allocated_low, out->allocated));
    out->reserved = size_or_unknown(space.reserved);
    out->reserved_high = FM_MAX(out->reserved_high, FM_MAX(reserved_high, out->reserved));
    out->peak = size_in_range(space.peak);
    out->peak_ns = FM_MAX(space.peak_ns, 0);
    out->peak_moved |= peak_epoch != ledger->epochs[index].peak;
    out->at_end = ledger->end_epoch ? size_in_range(space.at_end) : out->allocated;
    out->refusals = space.refusals;
    out->refused_bytes = size_or_unknown(space.refused_bytes);
    out->refused_allocated = size_in_range(space.refused_allocated);
    out->refused_reserved = size_or_unknown(space.refused_reserved);
    out->refused_ns = FM_MAX(space.refused_ns, 0);
    out->refused_unsure = space.refused_unsure;
    out->refused_site = space.refused_site;
    out->allocated_since_refusal = size_in_range(space.allocated_since_refusal);
    ledger->epochs[index].peak = peak_epoch;
    ledger->epochs[index].refusal = space.refusal_epoch;
}

static void read_header(fm_ledger *ledger)
{
    const fm_shared_header *header = ledger->header;
    if (!ledger->end_epoch)
        ledger->end_epoch = FM_SHARED_LOAD(header->end_epoch);
    fm_ledger_process *process = &ledger->view.process;
    process->ended = ledger->end_epoch != 0;
    process->exit_rss_high = size_or_unknown(FM_SHARED_LOAD(header->process.exit_rss_high));
    process->python_version = FM_SHARED_LOAD(header->process.python_version);
    process->flags = FM_SHARED_LOAD(header->process.flags);

    uint32_t count = FM_SHARED_LOAD(header->space_count);
    ledger->view.space_count =
        FM_MAX(ledger->view.space_count, FM_MIN(count, (uint32_t)FM_LEDGER_SPACES));
    for (uint32_t i = 0; i < ledger->view.space_count; i++)
        read_space(ledger, i);
}

static void list_changed(fm_ledger *ledger, uint32_t index)
{
    site_copy *copy = &ledger->sites.items[index];
    if (copy->poll != ledger->poll)
        ledger->changed.items[ledger->changed.count++] = index;
    copy->poll = ledger->poll;
}

static void read_site(fm_ledger *ledger, uint32_t index)
{
    site_copy *copy = &ledger->sites.items[index];
    if (copy->round == ledger->round)
        return;
    fm_shared_site *shared = (fm_shared_site *)ledger->parts[FM_PART_SITES].data + index, site;
    int64_t high = size_in_range(take_mark(&shared->high, 0));
    copy_shared(&site, shared, sizeof site);

    fm_shared_site *out = &copy->site;
    if (!copy->round) {
        out->space = site.space < FM_LEDGER_SPACES ? site.space : FM_LEDGER_HOST;
        out->stack = site.stack < ledger->view.node_count ? site.stack : FM_NONE;
        out->flags = site.flags;
    }
    copy->round = ledger->round;
    site.live = size_in_range(site.live);
    high = FM_MAX(out->high, FM_MAX(high, site.live));
    if (site.live != out->live || high != out->high)
        list_changed(ledger, index);
    out->epoch = site.epoch;
    out->live = site.live;
    out->high = high;
    out->at_peak = size_in_range(site.at_peak);
    out->at_refusal = size_in_range(site.at_refusal);
    out->at_end = size_in_range(site.at_end);
}

/* Raises `*count` to the writer's, and the window with it. */
static int follow_part(uint32_t *count, fm_window *window, uint32_t claimed, size_t item_size)
{
    claimed = (uint32_t)FM_MIN(claimed, window->limit / item_size);
    if (!fm_window_reach(window, claimed * item_size))
        return fm_fail_memory();
    *count = FM_MAX(*count, claimed);
    return 0;
}

static int read_sites(fm_ledger *ledger)
{
    /* Each count is read before those of the things it refers to. */
    const fm_shared_header *header = ledger->header;
    fm_ledger_view *view = &ledger->view;
    uint64_t log_count = FM_SHARED_LOAD(header->log_count);
    uint32_t known = view->site_count, count = known, node_count = view->node_count;
    FM_TRY(follow_part(&count, &ledger->parts[FM_PART_SITES], FM_SHARED_LOAD(header->site_count),
                       sizeof(fm_shared_site)));
    FM_TRY(follow_part(&node_count, &ledger->parts[FM_PART_NODES],
                       FM_SHARED_LOAD(header->node_count), sizeof(fm_shared_node)));
    FM_TRY(follow_part(&ledger->name_bytes, &ledger->parts[FM_PART_NAMES],
                       FM_SHARED_LOAD(header->name_bytes), 1));
    if (count > known) {
        FM_TRY(FM_RESERVE(&ledger->changed, count));
        FM_TRY(FM_EXTEND(&ledger->sites, count));
    }
    view->site_count = count;
    view->node_count = node_count;
    ledger->round++;

    bool use_log = log_count - ledger->log_count < FM_MIN(known, (uint32_t)FM_LEDGER_LOG);
    for (uint64_t i = ledger->log_count; use_log && i != log_count; i++) {
        uint32_t index = FM_SHARED_LOAD(header->log[i % FM_LEDGER_LOG]);
        if (index < known)
            read_site(ledger, index);
    }
    bool lapped = FM_SHARED_LOAD(header->log_count) - ledger->log_count >= FM_LEDGER_LOG;
    for (uint32_t i = use_log && !lapped ? known : 0; i < count; i++)
        read_site(ledger, i);
    ledger->log_count = log_count;
    return 0;
}

/* Up to `end`, which was read before the sites were. */
static int read_events(fm_ledger *ledger, uint64_t end)
{
    const fm_shared_header *header = ledger->header;
    uint64_t count = FM_MIN(end - ledger->event_count, (uint64_t)FM_LEDGER_EVENTS);
    ledger->events.count = 0;
    for (uint64_t i = end - count; i != end; i++) {
        fm_ledger_event event;
        copy_shared(&event, &header->events[i % FM_LEDGER_EVENTS], sizeof event);
        bool overwritten = FM_SHARED_LOAD(header->event_count) - i >= FM_LEDGER_EVENTS;
        if (!overwritten && event.site < ledger->view.site_count && event.time_ns >= 0 &&
            event.bytes >= -FM_BYTES_MAX && event.bytes <= FM_BYTES_MAX)
            FM_TRY(FM_PUSH(&ledger->events, event));
    }
    ledger->event_count = end;
    return 0;
}

/* Each "highest since the previous poll" starts from the level at that poll. */
static void start_interval(fm_ledger *ledger)
{
    ledger->poll++;
    for (uint32_t i = 0; i < ledger->view.space_count; i++) {
        fm_ledger_space *space = &ledger->view.spaces[i];
        space->allocated_high = space->allocated_low = space->allocated;
        space->reserved_high = space->reserved;
        space->peak_moved = false;
    }
    size_t count = ledger->changed.count;
    ledger->changed.count = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t index = ledger->changed.items[i];
        fm_shared_site *site = &ledger->sites.items[index].site;
        if (site->high != site->live)
            list_changed(ledger, index);
        site->high = site->live;
    }
}

int fm_ledger_poll(const fm_ledger_view **out, fm_ledger *ledger)
{
    const fm_shared_header *header = ledger->header;
    uint64_t event_count = 0;
    start_interval(ledger);
    for (int round = 0; round < MAX_ROUNDS; round++) {
        uint64_t sequence = FM_SHARED_LOAD(header->sequence);
        event_count = FM_SHARED_LOAD(header->event_count);
        read_header(ledger);
        FM_TRY(read_sites(ledger));
        if (sequence % 2 == 0 && sequence == FM_SHARED_LOAD(header->sequence))
            break;
    }
    FM_TRY(read_events(ledger, event_count));

    fm_ledger_view *view = &ledger->view;
    for (uint32_t i = 0; i < ledger->view.space_count; i++)
        if (view->spaces[i].refused_site >= view->site_count)
            view->spaces[i].refusals = view->spaces[i].refused_site = 0;
    view->changed = ledger->changed.items;
    view->changed_count = ledger->changed.count;
    view->events = ledger->events.items;
    view->event_count = ledger->events.count;
    *out = view;
    return 0;
}

int64_t fm_ledger_held_since_poll(const fm_ledger *ledger, uint32_t space)
{
    if (fm_known(FM_SHARED_LOAD(ledger->header->process.exit_rss_high)))
        return 0;
    return FM_MIN(ledger->view.spaces[space].allocated,
                  size_in_range(FM_SHARED_LOAD(ledger->header->spaces[space].allocated_low)));
}

void fm_ledger_site_get(fm_ledger_site *out, const fm_ledger *ledger, uint32_t index)
{
    const fm_shared_site *site = &ledger->sites.items[index].site;
    uint64_t peak = ledger->epochs[site->space].peak, refusal = ledger->epochs[site->space].refusal;
    *out = (fm_ledger_site){
        .space = site->space,
        .stack = site->stack,
        .flags = site->flags,
        .live = site->live,
        .high = site->high,
        .at_peak = site->epoch < peak ? site->live : site->at_peak,
        .at_refusal = site->epoch < refusal ? site->live : site->at_refusal,
        .at_end = !ledger->end_epoch || site->epoch < ledger->end_epoch ? site->live : site->at_end,
    };
}

static const char *read_name(char *out, const fm_ledger *ledger, uint32_t offset)
{
    if (offset >= ledger->name_bytes)
        return "?";
    const char *name = (const char *)ledger->parts[FM_PART_NAMES].data + offset;
    size_t room = FM_MIN(ledger->name_bytes - offset, (uint32_t)FM_LEDGER_NAME_MAX);
    fm_shared_text(out, name, strnlen(name, room - 1) + 1);
    return out;
}

void fm_ledger_node_get(fm_ledger_node *out, fm_ledger *ledger, uint32_t index)
{
    fm_shared_node node;
    copy_shared(&node, (fm_shared_node *)ledger->parts[FM_PART_NODES].data + index, sizeof node);
    bool native = node.function == FM_NONE;
    char *names = ledger->names.items;
    *out = (fm_ledger_node){
        .caller = node.caller < index ? node.caller : FM_NONE,
        .file = read_name(names, ledger, node.file),
        .function = native ? NULL : read_name(names + FM_LEDGER_NAME_MAX, ledger, node.function),
        .line = native ? FM_UNKNOWN : FM_MAX(node.line, FM_UNKNOWN),
    };
}

const char *fm_ledger_next_name(uint32_t *offset, fm_ledger *ledger)
{
    if (*offset >= ledger->name_bytes)
        return NULL;
    const char *name = read_name(ledger->names.items, ledger, *offset);
    *offset += (uint32_t)strlen(name) + 1;
    return name;
}

void fm_ledger_peak_watch(fm_ledger *ledger, uint32_t space, int64_t bytes)
{
    if (space >= FM_LEDGER_SPACES)
        return;
    fm_shared_space *shared = &ledger->header->spaces[space];
    FM_SHARED_STORE(shared->watch_epoch, ledger->epochs[space].peak);
    FM_SHARED_STORE(shared->watch, size_in_range(bytes) + 1);
}

int fm_ledger_pid(const fm_ledger *ledger)
{
    return ledger->view.process.pid;
}

fm_shared_header *fm_ledger_header(fm_ledger *ledger)
{
    return ledger->header;
}

fm_annex *fm_ledger_annex(fm_ledger *ledger)
{
    fm_window *window = &ledger->parts[FM_PART_ANNEX];
    bool mapped = window->size >= sizeof(fm_annex) || (FM_SHARED_LOAD(ledger->header->has_annex) &&
                                                       fm_window_reach(window, sizeof(fm_annex)));
    return mapped ? window->data : NULL;
}
