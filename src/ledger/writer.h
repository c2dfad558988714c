/* The job's side of a ledger. The probe compiles it too, so it calls no allocator and keeps no
 * error message. The caller lets in one thread at a time. A forked child has none of its memory. */
#pragma once

#include "ledger/pages.h"
#include "ledger/table.h"

/* A name or node that found no room. It carries through to the space's overflow site. */
#define FM_NO_ROOM (FM_NONE - 1)

typedef struct fm_writer {
    fm_shared_header *header;
    fm_window parts[FM_PARTS];
    fm_table names, nodes, sites;
    struct {
        int64_t record; /* the highest `allocated` ever */
        int64_t bar;    /* passing it freezes `at_peak`; never above `record` */
        uint32_t overflow_site;
        bool phase_began; /* and nothing has been reported since */
    } spaces[FM_LEDGER_SPACES];
} fm_writer;

/* Makes a ledger of at most `max_bytes`, and within RLIMIT_FSIZE. Returns its descriptor for the
 * caller to hand over and close, or -1. */
int fm_writer_open(fm_writer *out, const fm_shared_process *process, size_t max_bytes);
/* Hands `fd` to the port of that name, if it is this user's. Never blocks. */
bool fm_writer_send(int fd, const char *port_name);
void fm_writer_close(fm_writer *writer);

/* These three return the same index for the same arguments. `text` holds no NUL. */
uint32_t fm_writer_name(fm_writer *writer, const char *text, size_t size);
uint32_t fm_writer_node(fm_writer *writer, fm_shared_node node);
uint32_t fm_writer_site(fm_writer *writer, uint32_t space, uint32_t stack, uint32_t flags);

/* Adds a GPU's space and returns it, or FM_NONE if there are too many. */
uint32_t fm_writer_gpu(fm_writer *writer, int ordinal, const char *uuid, const char *pci);

/* An allocator's own account of a space. */
typedef struct fm_totals {
    int64_t allocated, reserved;
} fm_totals;

/* An allocation (bytes > 0) or a free (bytes < 0), in a space whose total is its sites' sum. */
void fm_writer_change(fm_writer *writer, uint32_t site, int64_t bytes, uint64_t address);
/* The same where the allocator gives the totals after it. `site` may be FM_NONE. */
void fm_writer_report(fm_writer *writer, uint32_t space, uint32_t site, int64_t bytes,
                      uint64_t address, fm_totals totals);
/* Changes what a site is charged with, but not its space's total. */
void fm_writer_shift(fm_writer *writer, uint32_t site, int64_t bytes);
/* A refused request, which freezes `at_refusal`. */
void fm_writer_refuse(fm_writer *writer, uint32_t site, uint64_t bytes);
/* One that is learnt of afterwards, when the pool is not as it was. A space with nothing else to
 * report stays inactive. */
typedef struct fm_late_refusal {
    int64_t bytes, allocated; /* as the error gave them, or FM_UNKNOWN */
    bool unsure;              /* another device may have refused */
} fm_late_refusal;
void fm_writer_refuse_late(fm_writer *writer, uint32_t site, fm_late_refusal late);
/* Freezes `at_end`, the first time. */
void fm_writer_end(fm_writer *writer);

static inline fm_shared_site *fm_writer_site_at(const fm_writer *writer, uint32_t index)
{
    return (fm_shared_site *)writer->parts[FM_PART_SITES].data + index;
}

static inline void fm_writer_flag(fm_writer *writer, uint32_t flags)
{
    FM_SHARED_STORE(writer->header->process.flags, writer->header->process.flags | flags);
}
