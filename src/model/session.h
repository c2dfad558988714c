/* One recording. Every reader fills this model, and every analysis and view reads only it.
 *
 * Sizes are bytes and times are nanoseconds since `start_unix_ns`; either may be FM_UNKNOWN.
 * Tables refer to each other by index, or FM_NONE. Strings belong to the session's pool.
 * Captures store the enumerations' values, so they are only ever added to.
 */
#pragma once

#include "model/series.h"
#include "model/stacks.h"

typedef enum fm_level {
    FM_ALLOCATED, /* what the program holds */
    FM_RESERVED,  /* its allocator's pool */
    FM_USED,      /* what the kernel or driver charges the job, shared pages counted once */
    FM_EVERYONE,  /* what counts against the limit, other jobs included */
    FM_LEVELS,
} fm_level;

typedef struct fm_gauge {
    fm_series series;
    int64_t peak, peak_time; /* exact, even where the series was thinned or pruned */
} fm_gauge;

typedef enum fm_moment {
    FM_AT_PEAK, /* when `allocated` was highest */
    FM_AT_OOM,  /* at the last refused request or OOM kill */
    FM_AT_END,
    FM_MOMENTS,
} fm_moment;

typedef enum fm_space_kind {
    FM_SPACE_HOST,
    FM_SPACE_GPU,
    FM_SPACE_SHM
} fm_space_kind;

enum {
    FM_SPACE_CGROUP_LIMIT = 1 << 0, /* the limit is a cgroup's */
    FM_SPACE_UNIFIED = 1 << 1,      /* a GPU that shares the host's memory */
    FM_SPACE_USED_INFERRED = 1 << 2,
    FM_SPACE_WHOLE_DEVICE = 1 << 3, /* `used` includes other jobs */
    FM_SPACE_LOST = 1 << 4,         /* the device fell off the bus */
    FM_SPACE_EXPANDABLE = 1 << 8,   /* its allocator has expandable segments */
};

/* How an allocator's pool lay at one moment, as a PyTorch snapshot shows it. Private pools, such as
 * those of CUDA graphs, cannot lend to the rest, so they count only in the last two fields. */
typedef struct fm_layout {
    int64_t stranded;     /* free, in segments that a live block keeps from being released */
    int64_t cached;       /* in segments that are wholly free */
    int64_t largest_free; /* block */
    int64_t private_reserved, private_free;
} fm_layout;

/* A pool with a limit. */
typedef struct fm_space {
    fm_space_kind kind;
    uint32_t flags;
    const char *name;           /* "host", "gpu0", "shm" */
    const char *uuid, *product; /* or NULL */
    int64_t limit;
    fm_gauge levels[FM_LEVELS];
    fm_layout layouts[FM_MOMENTS]; /* known at most at the OOM and at the end */
} fm_space;

typedef struct fm_process {
    int pid, parent_pid;
    int rank;            /* a rank's workers inherit it */
    bool forked;         /* it never ran exec */
    const char *command; /* or NULL */
    int64_t start, end;
    int64_t done;     /* when its program ended and only the runtime's teardown was left */
    int64_t copied;   /* the most of its parent's pages that a forked one was seen to have copied */
    int64_t slept;    /* since when it had not run, if its program ended just after a short sleep */
    int64_t resident; /* the peak of its RSS, shared pages in full; known only with a rank */
} fm_process;

/* The name of a space that stands for a GPU whose number is unknown. */
#define FM_UNTOLD_GPU "gpu"

/* Whether a card that has had `fullest` in use may be behind a refusal of unknown size. */
static inline bool fm_card_may_have_refused(int64_t fullest, int64_t limit)
{
    return !fm_known(fullest) || fullest >= limit / 2;
}

/* So full that even a context or a library's workspace may not fit. */
static inline bool fm_card_is_full(int64_t everyone, int64_t limit)
{
    return fm_known(everyone) && limit > 0 && limit - everyone < FM_MIN(FM_GIB, limit / 8);
}

/* One process's part of one space. FM_EVERYONE stays unknown. */
typedef struct fm_share {
    uint32_t process, space;
    fm_gauge levels[FM_LEVELS];
} fm_share;

enum {
    FM_SITE_ESTIMATED = 1 << 0, /* small blocks, sampled */
    FM_SITE_INFERRED = 1 << 1,  /* the stack is a guess: it never alone supplies a finding's line */
    FM_SITE_OVERFLOW = 1 << 2,  /* whatever found a table full */
    FM_SITE_IMPORT = 1 << 3,    /* allocated while importing: never a leak */
    FM_SITE_MAPPED = 1 << 4,    /* direct mappings: reserved, not allocated; with their own peak */
};

/* What one call stack holds in one space, summed over the processes of one rank. */
typedef struct fm_site {
    uint32_t space, stack;
    uint32_t flags;
    int rank;
    int64_t at[FM_MOMENTS];     /* 0 where it held nothing, or there was no such moment */
    int64_t high;               /* the most it ever held */
    fm_series series;           /* empty until it first holds something */
    int64_t pinned[FM_MOMENTS]; /* its blocks' part of the layout's `stranded` */
} fm_site;

/* How often a recorder writes its sites, at a time in the session. A young job's are written more
 * often, or a leak of a few seconds would be a few points. */
static inline int64_t fm_site_period(int64_t time)
{
    return FM_MIN(FM_MAX(time / 256, 50 * FM_MILLISECOND), FM_SECOND);
}

typedef enum fm_event_kind {
    FM_EVENT_LOST,
    FM_EVENT_REFUSAL,  /* an allocator refused `bytes` */
    FM_EVENT_OOM_KILL, /* the kernel's counter rose; `process` died then, using `bytes` */
    FM_EVENT_VANISHED, /* `process` ended without running its exit handlers, using `bytes` */
    FM_EVENT_SPIKE,    /* the largest passing block of a peak: `bytes`, for `duration` */
    FM_EVENT_ALERT,    /* another tool's warning, in `text`, as its condition began */
} fm_event_kind;

enum {
    FM_EVENT_RESUMED = 1 << 0,  /* the process allocated in that space again */
    FM_EVENT_SURVIVED = 1 << 1, /* and it ran on for long, or until an unrelated error */
    FM_EVENT_INFERRED = 1 << 2, /* the stack is a guess */
    FM_EVENT_CRITICAL = 1 << 3, /* of an alert */
    /* Its parent saw that SIGKILL ended it, and had sent none. `stack` and `bytes` are then those
     * of its largest line. */
    FM_EVENT_SIGKILL = 1 << 4,
    FM_EVENT_FATAL = 1 << 5,     /* its process ended with the error of a refusal */
    FM_EVENT_ESTIMATED = 1 << 6, /* `bytes` is */
};

#define FM_SURVIVAL (5 * FM_SECOND) /* how long is long, for FM_EVENT_SURVIVED */
/* The kernel counts an OOM kill before the victim has finished dying. */
#define FM_DYING (5 * FM_SECOND)

typedef struct fm_event {
    fm_event_kind kind;
    uint32_t flags;
    uint32_t space, process, stack;
    int64_t time;
    int64_t bytes;
    int64_t free, cap;         /* as a refusing allocator gave them: on the device; its own limit */
    int64_t count;             /* how many like it this stands for; the rest describes the last */
    int64_t levels[FM_LEVELS]; /* then: the process's allocated and reserved, the space's others */
    const char *text;          /* or NULL; a killer other than the kernel; a refusal's full card */
    int64_t duration;
} fm_event;

/* A named part of the job. Every entry by the same path is the same phase. */
typedef struct fm_phase {
    const char *name;
    uint32_t parent; /* a lower index, or FM_NONE */
    int64_t count;   /* how often it was entered, with a span or without */
    /* A recorder's sums over every stay. Other sources leave `time` unknown, and give all spans. */
    int64_t time;
    int64_t open; /* stays that were never left */
} fm_phase;

/* The most that a space held while a phase was open. */
typedef struct fm_phase_peak {
    uint32_t phase, space;
    int64_t levels[FM_USED + 1];
} fm_phase_peak;

/* One stay in a phase. */
typedef struct fm_span {
    uint32_t phase, process;
    int64_t thread;
    int64_t start, end; /* `end` is unknown while it is open */
} fm_span;

/* A variable that bears on advice, such as PYTORCH_CUDA_ALLOC_CONF, as the job had it. */
typedef struct fm_setting {
    const char *name, *value;
} fm_setting;

enum {
    FM_HOLDER_GRAPH = 1 << 0,     /* what it keeps has an autograd graph attached */
    FM_HOLDER_CYCLE = 1 << 1,     /* nothing but a reference cycle keeps it */
    FM_HOLDER_ESTIMATED = 1 << 2, /* its bytes are scaled up from some of its items */
    FM_HOLDER_FILLED = 1 << 3,    /* its items are too small to trace: the stack fills it */
    FM_HOLDER_VIEWS = 1 << 4,     /* it has small views, which keep their whole arrays */
};

/* What one census found a variable or attribute to keep alive. */
typedef struct fm_holder {
    uint32_t space, process;
    uint32_t stack; /* where what it keeps was allocated, or FM_NONE */
    uint32_t flags;
    int64_t time;
    int64_t bytes, items;
    const char *name;        /* "self.outputs" */
    const char *description; /* "list of 412 tensors" */
} fm_holder;

/* The stranded bytes that one stack's blocks keep from being released. */
typedef struct fm_pin {
    uint32_t stack;
    int64_t bytes; /* 0 if unused */
} fm_pin;

#define FM_PINS 8

/* The inside of one process's PyTorch allocator, asked for after a refusal or near the limit. The
 * job has run on meanwhile: `allocated` and `reserved` tell whether it is still as it was then. */
typedef struct fm_cache_state {
    uint32_t space, process;
    int64_t time;
    int64_t allocated, reserved;
    int64_t stranded;     /* free, but in segments that are partly in use: "inactive split" */
    int64_t largest_free; /* block; unknown where there are too many blocks to look at */
    int64_t cap; /* that the pool cannot grow past; JAX's comes in an entry with nothing else */
    fm_pin pins[FM_PINS]; /* the largest; none where there are too many blocks to look at */
} fm_cache_state;

/* A remark about the recording itself. A warning says that something is missing or doubtful. */
typedef struct fm_note {
    bool warning;
    const char *text;
    uint64_t kind; /* see fm_session_note(); 0 if it was read from a capture */
} fm_note;

typedef enum fm_status {
    FM_RUNNING,
    FM_COMPLETED,   /* recorded to its end, however the job fared */
    FM_INTERRUPTED, /* the recorder was stopped first */
    FM_INCOMPLETE,  /* recorded to its end, but parts are lost */
} fm_status;

typedef enum fm_timeline {
    FM_TIMELINE_CLOCK,
    FM_TIMELINE_ORDER, /* the file has no clock: times only count its readings */
    FM_TIMELINE_NONE,  /* the file shows one moment, time 0, which need not be the job's peak */
} fm_timeline;

typedef struct fm_session {
    const char *id;
    const char *job_id, *host, *command, *directory; /* each may be NULL */
    const char *path;                                /* where it was read from, or NULL */
    const char *origin; /* what another tool's file is, such as "nvidia-smi log"; else NULL */
    fm_timeline timeline;
    fm_status status;
    int pid;               /* of the job's first process */
    int world_size;        /* how many ranks the whole job has */
    int first_rank;        /* the lowest of them that this session records */
    int exit_code, signal; /* at most one is known */
    int64_t start_unix_ns;
    int64_t duration;
    int64_t interval;
    int64_t process_count;  /* all that were seen, listed or not */
    int64_t most_processes; /* alive at one time */

    FM_VEC(fm_space) spaces;
    FM_VEC(fm_process) processes;
    FM_VEC(fm_share) shares;
    FM_VEC(fm_site) sites;
    FM_VEC(fm_event) events;
    FM_VEC(fm_note) notes;
    FM_VEC(fm_phase) phases;
    FM_VEC(fm_span) spans;               /* by start */
    FM_VEC(fm_phase_peak) phase_peaks;   /* a recorder's; fm_phases_summarise() serves any source */
    FM_VEC(fm_cache_state) cache_states; /* by time */
    FM_VEC(fm_setting) settings;
    FM_VEC(fm_holder) holders; /* by time */
    fm_stacks stacks;

    size_t resolution; /* the most points in a space's series; others get fewer; 0 for no limit */
    size_t share_resolution;
    size_t busy_sites; /* those with more than a few points, which share a budget */
    fm_pool pool;
    fm_map share_index, site_index, phase_index;
} fm_session;

/* A session with everything unknown, and an empty id. */
int fm_session_create(fm_session **out, size_t resolution);
void fm_session_free(fm_session *session);

const char *fm_status_name(fm_status status);

/* `time`, or FM_UNKNOWN where the session's times are no clock's. */
static inline int64_t fm_session_clock(const fm_session *session, int64_t time)
{
    return session->timeline == FM_TIMELINE_CLOCK ? time : FM_UNKNOWN;
}

/* Entries with everything unknown, to start from. */
fm_space fm_space_blank(void);
fm_process fm_process_blank(void);
fm_share fm_share_blank(void);
fm_site fm_site_blank(void);
fm_event fm_event_blank(fm_event_kind kind);
fm_phase_peak fm_phase_peak_blank(uint32_t phase, uint32_t space);

/* Each finds or adds. Adding moves the table, so keep indices and not pointers. */
int fm_session_space(uint32_t *out, fm_session *session, fm_space_kind kind, const char *name);
int fm_session_share(uint32_t *out, fm_session *session, uint32_t process, uint32_t space);
int fm_session_site(uint32_t *out, fm_session *session, uint32_t space, uint32_t stack, int rank,
                    uint32_t flags);

/* Adds a note unless the session has it already. The first of a kind is always kept, so that a
 * flood of one cannot hide a loss or change a verdict; later ones may be left out, which is then
 * noted. Notes are of a kind if they share a format or, with "%s", differ only in their digits. */
#define FM_NOTES_MAX 100 /* in a capture */
FM_PRINTF(3, 4) int fm_session_note(fm_session *session, bool warning, const char *format, ...);

/* Whether a note starts with `lead`. Captures hold these leads, so they must not change. */
bool fm_session_noted(const fm_session *session, const char *lead);
#define FM_NOTE_GAVE_UP "The recorder gave up: "
#define FM_NOTE_UNSAVED "Part of the timeline could not be saved: "

/* Each adds a reading, with `high` the most since the last, and extends the duration to it. */
int fm_space_sample(fm_session *session, uint32_t space, fm_level level, int64_t time,
                    int64_t value, int64_t high);
int fm_share_sample(fm_session *session, uint32_t share, fm_level level, int64_t time,
                    int64_t value, int64_t high);
int fm_site_sample(fm_session *session, uint32_t site, int64_t time, int64_t value, int64_t high);

/* For a point that was merged elsewhere: it leaves the site's high and the duration alone. */
int fm_site_add_point(fm_session *session, uint32_t site, fm_point point);

void fm_gauge_raise(fm_gauge *gauge, int64_t time, int64_t value);

/* The level that best says how full a space is: used, else reserved, allocated, or everyone's. */
fm_level fm_space_main_level(const fm_space *space);
