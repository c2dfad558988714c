/* The recorder's side of the ledgers: receiving them, and reading them while they are written.
 *
 * A ledger is untrusted: its writer may die mid-update or scribble on it. Whatever it holds, these
 * functions return promptly with indices in range and sizes in 0..FM_BYTES_MAX.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The probe connects to the socket that this variable names, and only forwards without it. */
#define FM_LEDGER_SOCKET_VARIABLE "FLOODMARK_SOCKET"

/* Space 0 is the host's allocated memory and 1 its direct anonymous mappings. The rest are GPUs,
 * in the order of first use. */
enum {
    FM_LEDGER_HOST,
    FM_LEDGER_MAPPED,
    FM_LEDGER_FIRST_GPU,
    FM_LEDGER_SPACES = 2 + 32
};

typedef struct fm_ledger fm_ledger;
typedef struct fm_ledger_port fm_ledger_port;

/* Listens on a new abstract stream socket. */
int fm_ledger_port_open(fm_ledger_port **out);
/* The value for FM_LEDGER_SOCKET_VARIABLE. */
const char *fm_ledger_port_name(const fm_ledger_port *port);
/* Polls readable when fm_ledger_port_receive() has work. */
int fm_ledger_port_fd(const fm_ledger_port *port);
/* Never blocks. Returns 1 with the next ledger, in the order of connection, or 0 if none waits.
 * Skips peers of another user and whatever is no sealed ledger. A ledger holds no descriptor. */
int fm_ledger_port_receive(fm_ledger **out, fm_ledger_port *port);
/* Lets the port take requests to free caches, and tells whether one has come since the last call.
 */
bool fm_ledger_port_was_asked(fm_ledger_port *port);
/* Makes such a request of another process's port, which must be this user's. */
int fm_ledger_port_ask(const char *name);
void fm_ledger_port_free(fm_ledger_port *port);

/* Maps the ledger in `fd`, which stays the caller's, as that of process `pid`. */
int fm_ledger_open(fm_ledger **out, int fd, int pid);
int fm_ledger_pid(const fm_ledger *ledger);
void fm_ledger_free(fm_ledger *ledger);

/* Why a process's lines may be missing. */
enum {
    FM_LEDGER_UNKNOWN_PYTHON = 1 << 0, /* an unsupported version, or a free-threaded build */
    FM_LEDGER_SITES_FULL = 1 << 1,     /* later stacks went to an overflow site */
    FM_LEDGER_BLOCKS_FULL = 1 << 2,    /* some blocks went unrecorded */
    FM_LEDGER_OWN_MALLOC = 1 << 3,     /* the executable has its own malloc, which we never see */
    FM_LEDGER_NO_ANNEX = 1 << 4,       /* there was no room for phases or the agent's findings */
    FM_LEDGER_POOLED = 1 << 5, /* the agent polls a framework's counters for one of its GPUs */
};

typedef struct fm_ledger_process {
    int pid;                 /* in the recorder's namespace, from the socket */
    int parent;              /* the same, or FM_UNKNOWN */
    bool forked;             /* made by fork rather than by exec */
    bool ended;              /* `at_end` is frozen */
    int64_t created_ns;      /* steady clock */
    int64_t loaded_wall_ns;  /* Unix time of the exec, which a forked child inherits */
    int64_t exit_rss_high;   /* its highest resident size, noted at exit, or FM_UNKNOWN */
    int rank;                /* from the launcher's variables at exec, or FM_UNKNOWN */
    uint32_t python_version; /* PY_VERSION_HEX, or 0 for no Python */
    uint32_t flags;
    char command[256];    /* the start of its command line, joined by spaces */
    char directory[1024]; /* where it started, for relative file names */
} fm_ledger_process;

/* Bytes, exact for GPUs. Host figures include estimates for the small blocks. */
typedef struct fm_ledger_space {
    bool active;            /* false if nothing was ever reported */
    int ordinal;            /* a GPU's number inside the process; while inactive, maybe unknown */
    char uuid[64];          /* "GPU-..." or "MIG-..." as the process's driver gave it, or "" */
    char pci[16];           /* "0000:3b:00.0", or "" */
    int64_t allocated;      /* now */
    int64_t allocated_high; /* the highest since the previous poll, at least `allocated` */
    int64_t allocated_low;  /* the lowest since then, at most `allocated` */
    int64_t reserved;       /* a GPU's pool as of its last event, else FM_UNKNOWN */
    int64_t reserved_high;
    int64_t peak;      /* `allocated` when the sites' `at_peak` were frozen */
    int64_t peak_ns;   /* steady clock, possibly coarse */
    bool peak_moved;   /* they were frozen anew since the previous poll */
    int64_t at_end;    /* `allocated` when the sites' `at_end` were frozen */
    uint32_t refusals; /* refused requests so far; the rest describe the last one */
    int64_t refused_bytes, refused_allocated, refused_reserved, refused_ns;
    uint32_t refused_site;
    bool refused_unsure;             /* it may have been another of the process's devices */
    int64_t allocated_since_refusal; /* bytes allocated afterwards: a sign that it was survived */
} fm_ledger_space;

enum {
    FM_LEDGER_SITE_SAMPLED = 1 << 0,  /* stands for small blocks: its bytes are an estimate */
    FM_LEDGER_SITE_INFERRED = 1 << 1, /* the stack is a guess */
    FM_LEDGER_SITE_OVERFLOW = 1 << 2, /* everything that found the table full; it has no stack */
    FM_LEDGER_SITE_IMPORT = 1 << 3,   /* allocated under importlib; the stack may be left out */
};

typedef struct fm_ledger_site {
    uint32_t space;
    uint32_t stack; /* its innermost node, or FM_NONE */
    uint32_t flags; /* fixed when the site is made */
    int64_t live;
    int64_t high;                        /* the highest since the previous poll, at least `live` */
    int64_t at_peak, at_refusal, at_end; /* `at_end` is `live` until the process has ended */
} fm_ledger_site;

/* One frame of a stack. A caller's index is always lower than its callee's. */
typedef struct fm_ledger_node {
    uint32_t caller;      /* FM_NONE at the outermost frame */
    const char *file;     /* for a native frame, the library's path */
    const char *function; /* NULL for a native frame */
    int line;             /* FM_UNKNOWN for a native frame */
} fm_ledger_node;

/* One of the latest large allocations (bytes > 0) or frees (bytes < 0). */
typedef struct fm_ledger_event {
    int64_t time_ns; /* steady clock */
    int64_t bytes;
    uint64_t address; /* pairs a free with its allocation */
    uint32_t site;
} fm_ledger_event;

typedef struct fm_ledger_view {
    fm_ledger_process process;
    fm_ledger_space spaces[FM_LEDGER_SPACES];
    uint32_t space_count;            /* those from here on are not active */
    uint32_t site_count, node_count; /* they only grow, and an index never changes meaning */
    const uint32_t *changed;         /* the sites whose `live` or `high` moved since last time */
    size_t changed_count;
    const fm_ledger_event *events; /* new since the previous poll, oldest first */
    size_t event_count;
} fm_ledger_view;

/* Copies what changed into private memory, at a cost that follows the change and not the size.
 * The view belongs to the ledger; it and the two getters below hold still until the next poll. */
int fm_ledger_poll(const fm_ledger_view **out, fm_ledger *ledger);

/* The least that a space has held from the last poll until now: 0 once the process is exiting. */
int64_t fm_ledger_held_since_poll(const fm_ledger *ledger, uint32_t space);

/* `index` is below the view's count. A node's strings last until the next call. */
void fm_ledger_site_get(fm_ledger_site *out, const fm_ledger *ledger, uint32_t index);
void fm_ledger_node_get(fm_ledger_node *out, fm_ledger *ledger, uint32_t index);

/* The file or function name at `*offset`, which starts at 0 and moves past it; NULL after the last
 * that the poll saw. It lasts as a node's strings do. */
const char *fm_ledger_next_name(uint32_t *offset, fm_ledger *ledger);

/* Asks the writer to freeze `at_peak` again once the space holds more than `bytes`, even if the
 * process has been higher before. A job peaks when the sum does, which need not be when any one
 * process does. The latest request stands until it is met; a process's own record always freezes.
 * Once it is met, each further rise freezes too, until the next request. A peak that the last
 * poll did not see gives way only to a higher one. */
void fm_ledger_peak_watch(fm_ledger *ledger, uint32_t space, int64_t bytes);
