#include "ledger/writer.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

int fm_writer_open(fm_writer *out, const fm_shared_process *process, size_t max_bytes)
{
    /* Sizing the file past the limit would raise SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0)
        max_bytes = FM_MIN(max_bytes, limit.rlim_cur);
    unsigned halvings = 0;
    while (fm_part_offset(FM_PARTS, halvings) > max_bytes)
        if (++halvings > FM_LEDGER_MAX_HALVINGS)
            return -1;

    *out = (fm_writer){0};
    int fd = (int)syscall(SYS_memfd_create, "floodmark-ledger", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return -1;
    if (ftruncate(fd, (off_t)fm_part_offset(FM_PARTS, halvings)) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0 ||
        !fm_windows_open(out->parts, fd, halvings)) {
        close(fd);
        return -1;
    }
    for (int i = 0; i < FM_PARTS; i++)
        madvise(out->parts[i].data, out->parts[i].size, MADV_DONTFORK);
    for (int i = 0; i < FM_LEDGER_SPACES; i++)
        out->spaces[i].overflow_site = FM_NONE;

    fm_shared_header *header = out->header = out->parts[FM_PART_HEADER].data;
    header->magic = FM_LEDGER_MAGIC;
    header->process = *process;
    header->space_count = FM_LEDGER_FIRST_GPU;
    for (int i = 0; i < FM_LEDGER_FIRST_GPU; i++)
        header->spaces[i].phase_reserved_high = header->spaces[i].reserved =
            header->spaces[i].reserved_high = FM_UNKNOWN;
    return fd;
}

void fm_writer_close(fm_writer *writer)
{
    fm_windows_close(writer->parts);
    fm_table_free(&writer->names);
    fm_table_free(&writer->nodes);
    fm_table_free(&writer->sites);
    writer->header = NULL;
}

/* Makes room for `size` bytes in a part, and for `key` in its index. The window grows early, so
 * that the stack of a request refused for want of address space still fits. */
static uint64_t *make_room(fm_writer *writer, int part, size_t size, fm_table *index, uint64_t key)
{
    fm_window *window = &writer->parts[part];
    fm_window_reach(window, FM_MIN(size + FM_LEDGER_PAGE / 4, window->limit));
    uint64_t *slot = size <= window->size ? fm_table_claim(index, key) : NULL;
    if (!slot)
        fm_writer_flag(writer, FM_LEDGER_SITES_FULL);
    return slot;
}

/* Names and nodes are known by a 63-bit hash: in a full ledger, the chance that any two share one
 * is under 1 in 10^7. */
uint32_t fm_writer_name(fm_writer *writer, const char *text, size_t size)
{
    size = FM_MIN(size, FM_LEDGER_NAME_MAX - 1);
    uint64_t key = fm_table_text_key(text, size), *slot = fm_table_find(&writer->names, key);
    if (slot)
        return (uint32_t)*slot;
    uint32_t offset = writer->header->name_bytes;
    if (!(slot = make_room(writer, FM_PART_NAMES, offset + size + 1, &writer->names, key)))
        return FM_NO_ROOM;
    memcpy((char *)writer->parts[FM_PART_NAMES].data + offset, text, size);
    FM_SHARED_STORE(writer->header->name_bytes, offset + (uint32_t)size + 1);
    *slot = offset;
    return offset;
}

uint32_t fm_writer_node(fm_writer *writer, fm_shared_node node)
{
    if (node.caller == FM_NO_ROOM || node.file == FM_NO_ROOM || node.function == FM_NO_ROOM)
        return FM_NO_ROOM;
    uint64_t key = fm_table_mix(fm_table_mix(~fm_map_pair(node.file, node.function)) ^
                                fm_map_pair(node.caller, (uint32_t)node.line)) |
                   1;
    uint64_t *slot = fm_table_find(&writer->nodes, key);
    if (slot)
        return (uint32_t)*slot;
    uint32_t index = writer->header->node_count;
    if (!(slot = make_room(writer, FM_PART_NODES, (index + 1) * sizeof node, &writer->nodes, key)))
        return FM_NO_ROOM;
    ((fm_shared_node *)writer->parts[FM_PART_NODES].data)[index] = node;
    FM_SHARED_STORE(writer->header->node_count, index + 1);
    *slot = index;
    return index;
}

static uint32_t append_site(fm_writer *writer, uint32_t space, uint32_t stack, uint32_t flags)
{
    uint32_t index = writer->header->site_count;
    *fm_writer_site_at(writer, index) =
        (fm_shared_site){.space = space, .stack = stack, .flags = flags};
    FM_SHARED_STORE(writer->header->site_count, index + 1);
    return index;
}

uint32_t fm_writer_site(fm_writer *writer, uint32_t space, uint32_t stack, uint32_t flags)
{
    if (stack != FM_NO_ROOM) {
        uint64_t key = fm_map_pair(stack, (space + 1) << 16 | flags);
        uint64_t *slot = fm_table_find(&writer->sites, key);
        if (slot)
            return (uint32_t)*slot;
        /* Every space's overflow site always has room. */
        size_t size = (writer->header->site_count + 1 + FM_LEDGER_SPACES) * sizeof(fm_shared_site);
        if ((slot = make_room(writer, FM_PART_SITES, size, &writer->sites, key))) {
            *slot = append_site(writer, space, stack, flags);
            return (uint32_t)*slot;
        }
    }
    uint32_t *overflow = &writer->spaces[space].overflow_site;
    if (*overflow == FM_NONE)
        *overflow = append_site(writer, space, FM_NONE, FM_LEDGER_SITE_OVERFLOW);
    return *overflow;
}

uint32_t fm_writer_gpu(fm_writer *writer, int ordinal, const char *uuid, const char *pci)
{
    uint32_t index = writer->header->space_count;
    if (index >= FM_LEDGER_SPACES)
        return FM_NONE;
    fm_shared_space *space = &writer->header->spaces[index];
    space->ordinal = ordinal;
    space->reserved = space->reserved_high = space->phase_reserved_high = FM_UNKNOWN;
    memcpy(space->uuid, uuid, strnlen(uuid, sizeof space->uuid - 1));
    memcpy(space->pci, pci, strnlen(pci, sizeof space->pci - 1));
    FM_SHARED_STORE(writer->header->space_count, index + 1);
    return index;
}

static void begin_update(fm_shared_header *header)
{
    FM_SHARED_STORE(header->sequence, header->sequence + 1);
    __atomic_thread_fence(__ATOMIC_RELEASE);
}

static void end_update(fm_shared_header *header)
{
    FM_SHARED_STORE(header->sequence, header->sequence + 1);
}

/* The reader may reset `high` at any moment. Whichever comes first, one poll sees `value`. */
static void raise_high(int64_t *high, int64_t value)
{
    if (value > FM_SHARED_LOAD(*high))
        FM_SHARED_STORE(*high, value);
}

/* `now` is 0 if the clock has not been read: the coarse one is several times cheaper. */
static void freeze_if_peak(fm_writer *writer, uint32_t index, int64_t now)
{
    fm_shared_space *space = &writer->header->spaces[index];
    if (space->allocated <= writer->spaces[index].bar)
        return;
    writer->spaces[index].bar = space->allocated;
    FM_SHARED_SET(space->peak, space->allocated);
    writer->spaces[index].record = FM_MAX(writer->spaces[index].record, space->allocated);
    FM_SHARED_SET(space->peak_ns,
                  now ? now : FM_MAX(space->peak_ns, fm_clock_read(CLOCK_MONOTONIC_COARSE)));
    FM_SHARED_STORE(space->peak_epoch, ++writer->header->epoch);
}

/* A request made before the reader saw the latest peak must not let a lower one replace it. */
static void take_request(fm_writer *writer, uint32_t index, int64_t now)
{
    fm_shared_space *space = &writer->header->spaces[index];
    int64_t bar = FM_SHARED_SWAP(space->watch, 0) - 1;
    if (FM_SHARED_LOAD(space->watch_epoch) != space->peak_epoch)
        bar = FM_MAX(bar, space->peak);
    writer->spaces[index].bar = FM_MIN(bar, writer->spaces[index].record);
    freeze_if_peak(writer, index, now);
}

static void change_site(fm_writer *writer, const fm_shared_space *space, uint32_t index,
                        int64_t bytes)
{
    fm_shared_header *header = writer->header;
    fm_shared_site *site = fm_writer_site_at(writer, index);
    if (site->epoch < space->peak_epoch)
        FM_SHARED_SET(site->at_peak, site->live);
    if (site->epoch < space->refusal_epoch)
        FM_SHARED_SET(site->at_refusal, site->live);
    if (site->epoch < header->end_epoch)
        FM_SHARED_SET(site->at_end, site->live);
    /* In this order, a writer killed between any two steps leaves the frozen values right. */
    FM_SHARED_STORE(site->epoch, header->epoch);
    FM_SHARED_STORE(site->live, site->live + bytes);
    raise_high(&site->high, site->live);
    FM_SHARED_SET(header->log[header->log_count % FM_LEDGER_LOG], index);
    FM_SHARED_STORE(header->log_count, header->log_count + 1);
}

void fm_writer_report(fm_writer *writer, uint32_t space, uint32_t site, int64_t bytes,
                      uint64_t address, fm_totals totals)
{
    fm_shared_header *header = writer->header;
    fm_shared_space *shared = &header->spaces[space];
    bool large = bytes >= FM_LEDGER_EVENT_BYTES || bytes <= -FM_LEDGER_EVENT_BYTES;
    int64_t now = large ? fm_clock_steady() : 0;

    begin_update(header);
    if (FM_SHARED_LOAD(shared->watch))
        take_request(writer, space, now);
    if (site != FM_NONE) {
        change_site(writer, shared, site, bytes);
        if (large) {
            fm_ledger_event *event = &header->events[header->event_count % FM_LEDGER_EVENTS];
            FM_SHARED_SET(event->time_ns, now);
            FM_SHARED_SET(event->bytes, bytes);
            FM_SHARED_SET(event->address, address);
            FM_SHARED_SET(event->site, site);
            FM_SHARED_STORE(header->event_count, header->event_count + 1);
        }
    }
    FM_SHARED_SET(shared->active, true);
    FM_SHARED_SET(shared->allocated, totals.allocated);
    FM_SHARED_SET(shared->reserved, totals.reserved);
    if (totals.allocated < FM_SHARED_LOAD(shared->allocated_low))
        FM_SHARED_STORE(shared->allocated_low, totals.allocated);
    raise_high(&shared->allocated_high, totals.allocated);
    raise_high(&shared->reserved_high, totals.reserved);
    raise_high(&shared->phase_allocated_high, totals.allocated);
    /* empty_cache() is not reported, so the pool that a phase began with may have been gone. */
    if (writer->spaces[space].phase_began)
        FM_SHARED_STORE(shared->phase_reserved_high, totals.reserved);
    else
        raise_high(&shared->phase_reserved_high, totals.reserved);
    writer->spaces[space].phase_began = false;
    if (bytes > 0 && shared->refusals)
        FM_SHARED_SET(shared->allocated_since_refusal,
                      fm_add_known(shared->allocated_since_refusal, bytes));
    freeze_if_peak(writer, space, now);
    end_update(header);
}

void fm_writer_change(fm_writer *writer, uint32_t site, int64_t bytes, uint64_t address)
{
    uint32_t space = fm_writer_site_at(writer, site)->space;
    fm_totals totals = {writer->header->spaces[space].allocated + bytes, FM_UNKNOWN};
    fm_writer_report(writer, space, site, bytes, address, totals);
}

void fm_writer_shift(fm_writer *writer, uint32_t site, int64_t bytes)
{
    begin_update(writer->header);
    change_site(writer, &writer->header->spaces[fm_writer_site_at(writer, site)->space], site,
                bytes);
    end_update(writer->header);
}

static void refuse(fm_writer *writer, uint32_t site, int64_t bytes, const fm_late_refusal *late)
{
    fm_shared_header *header = writer->header;
    fm_shared_space *space = &header->spaces[fm_writer_site_at(writer, site)->space];
    begin_update(header);
    FM_SHARED_SET(space->active, space->active || !late);
    FM_SHARED_SET(space->refused_bytes, bytes);
    FM_SHARED_SET(space->refused_allocated, FM_MAX(space->allocated, late ? late->allocated : 0));
    FM_SHARED_SET(space->refused_reserved, late ? FM_UNKNOWN : space->reserved);
    FM_SHARED_SET(space->refused_ns, fm_clock_steady());
    FM_SHARED_SET(space->refused_site, site);
    FM_SHARED_SET(space->refused_unsure, late && late->unsure);
    FM_SHARED_SET(space->allocated_since_refusal, 0);
    FM_SHARED_SET(space->refusal_epoch, ++header->epoch);
    FM_SHARED_STORE(space->refusals, space->refusals + (space->refusals < UINT32_MAX));
    end_update(header);
}

void fm_writer_refuse(fm_writer *writer, uint32_t site, uint64_t bytes)
{
    refuse(writer, site, (int64_t)FM_MIN(bytes, (uint64_t)FM_BYTES_MAX), NULL);
}

void fm_writer_refuse_late(fm_writer *writer, uint32_t site, fm_late_refusal late)
{
    refuse(writer, site, late.bytes, &late);
}

void fm_writer_end(fm_writer *writer)
{
    fm_shared_header *header = writer->header;
    if (header->end_epoch)
        return;
    begin_update(header);
    for (uint32_t i = 0; i < header->space_count; i++)
        FM_SHARED_SET(header->spaces[i].at_end, header->spaces[i].allocated);
    FM_SHARED_STORE(header->end_epoch, ++header->epoch);
    end_update(header);
}
