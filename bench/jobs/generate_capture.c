/* Writes the capture of a made-up training job, on a simulated clock.
 *
 *     generate_capture DIRECTORY HOURS NODES RANKS_PER_NODE [DISTINCT]
 *
 * Each rank has a GPU, and a training step whose 60 stacks all move between any two writes of the
 * sites. With several nodes, clocks are up to two minutes apart, and the last rank but two rises at
 * two thirds of the run, 30 s before the others. Prints its heap in KiB at a tenth and at the end.
 * A lone rank that runs for over an hour peaks at a fiftieth of its run, at 55 GiB, with 9 on
 * line 62.
 * A run of over 30 days ticks once a minute until its last five, since the rest is pruned anyway.
 *
 * With DISTINCT, only the first and the last that many nodes are simulated. The others repeat one's
 * timeline through hard links, which spares time and disk and gives a reader as much to do.
 */
#include <limits.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "formats/blocks.h"
#include "formats/capture.h"
#include "formats/capture_encoder.h"
#include "os/file.h"
#include "os/presence.h"
#include "os/thread.h"
#include "record/store.h"

enum {
    BUSY_SITES = 60,
    IDLE_SITES = 240,
    STEP_TICKS = 7
};
#define TICK (50 * FM_MILLISECOND)
#define RISE (10 * FM_GIB)
#define SPIKE (9 * FM_GIB)
#define HOUR 72000 /* in ticks */
#define DAY ((int64_t)24 * HOUR)

typedef struct node {
    fm_session *session;
    fm_encoder *encoder;
    int ranks, first;
    int64_t ticks;
    int64_t heap; /* of all its ranks, on this tick */
    uint64_t seed;
} node;

static void must(int rc)
{
    if (rc < 0) {
        fprintf(stderr, "generate_capture: %s\n", fm_error_message());
        exit(1);
    }
}

static int64_t below(node *here, int64_t bound)
{
    here->seed = here->seed * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(here->seed >> 33) % bound;
}

/* Space 0 is the host and 1 + r rank r's GPU; shares 2r and 2r + 1 are its parts of those. */
static void define_rank(node *here, int local)
{
    fm_session *session = here->session;
    uint32_t space, index, frame, stack = FM_NONE;
    char name[16];
    snprintf(name, sizeof name, "gpu%d", local);
    must(fm_session_space(&space, session, FM_SPACE_GPU, name));
    session->spaces.items[space].limit = 80 * FM_GIB;
    fm_process process = fm_process_blank();
    process.pid = 100 + local;
    process.rank = here->first + local;
    process.start = 0;
    must(FM_PUSH(&session->processes, process));
    must(fm_session_share(&index, session, (uint32_t)local, 0));
    must(fm_session_share(&index, session, (uint32_t)local, space));
    for (int i = 0; i < BUSY_SITES + IDLE_SITES; i++) {
        fm_frame line = {FM_FRAME_USER, i + 1, "/work/train.py", "step", "hidden = layer(hidden)"};
        must(fm_stacks_frame(&frame, &session->stacks, &session->pool, line));
        must(fm_stacks_push(&stack, &session->stacks, i % 20 ? stack : FM_NONE, frame));
        must(fm_session_site(&index, session, space, stack, process.rank, 0));
    }
}

static void put(node *here, bool share, int index, fm_level level, int64_t value, int64_t high)
{
    must(fm_encoder_level(here->encoder, fm_gauge_key(share, (uint32_t)index, level), value, high));
}

static int64_t tick_rank(node *here, int local, int64_t tick)
{
    int size = here->session->world_size;
    int64_t onset = here->ticks / 3 * 2 + (here->first + local == size - 3 ? 0 : 600);
    int64_t risen = size > here->ranks && tick >= onset ? RISE : 0;
    int64_t base = 20 * FM_GIB + risen, swing = 30 * FM_GIB / STEP_TICKS / 512 * 512;
    int64_t allocated = base + tick % STEP_TICKS * swing + below(here, 4096) * 2 * FM_MIB / 4;
    int64_t high = allocated + below(here, 64) * 16 * FM_MIB, reserved = 56 * FM_GIB + risen;
    uint32_t first = (uint32_t)local * (BUSY_SITES + IDLE_SITES);
    if (size == 1 && here->ticks > HOUR && tick == here->ticks / 50) {
        high = 55 * FM_GIB;
        must(fm_encoder_moment(here->encoder, first + BUSY_SITES + 1, FM_AT_PEAK, SPIKE));
    }
    for (int share = 0; share < 2; share++) {
        int index = share ? 2 * local + 1 : 1 + local;
        put(here, share, index, FM_ALLOCATED, allocated, high);
        put(here, share, index, FM_RESERVED, reserved, reserved);
        put(here, share, index, FM_USED, reserved + FM_GIB, 0);
    }
    put(here, false, 1 + local, FM_EVERYONE, reserved + FM_GIB, 0);
    int64_t host = 6 * FM_GIB + below(here, 2000) * 4096;
    put(here, true, 2 * local, FM_USED, host, 0);
    int64_t heap = host - 900 * FM_MIB - below(here, 99999);
    put(here, true, 2 * local, FM_ALLOCATED, heap, host);
    here->heap += heap;

    for (uint32_t i = 0; tick % 20 == 0 && i < BUSY_SITES + (tick ? 1 : IDLE_SITES); i++) {
        int64_t block = (i % 5 + 1) * 8 * FM_MIB,
                idle = 80 * FM_MIB + (i == BUSY_SITES ? risen : 0);
        must(fm_encoder_site(here->encoder, first + i,
                             i < BUSY_SITES ? below(here, 24) * block : idle,
                             i < BUSY_SITES ? 24 * block : idle));
        must(fm_encoder_moment(here->encoder, first + i, FM_AT_PEAK,
                               i < BUSY_SITES ? 20 * block : idle));
    }
    return host;
}

static int64_t next_tick(const node *here, int64_t tick)
{
    bool hurried = here->ticks > 30 * DAY && tick < here->ticks - 5 * DAY;
    return tick + (hurried ? HOUR / 60 : 1);
}

static void record(node *here, const char *directory)
{
    fm_store *store;
    fm_buf blocks = {0};
    must(fm_store_open(&store, directory, 256 * FM_MIB, -1));
    for (int64_t tick = 0; tick <= here->ticks; tick = next_tick(here, tick)) {
        int64_t host = here->heap = 0;
        for (int local = 0; local < here->ranks; local++)
            host += tick_rank(here, local, tick);
        put(here, false, 0, FM_USED, host, 0);
        put(here, false, 0, FM_ALLOCATED, here->heap, host);
        put(here, false, 0, FM_RESERVED, here->heap + FM_GIB, host + FM_GIB);
        if (tick % 10 == 0)
            put(here, false, 0, FM_EVERYONE, host + below(here, 9000) * 4096, 0);
        must(fm_encoder_tick(here->encoder, tick * TICK + below(here, 200) * 1000));
        if (tick % 20 == 0)
            must(fm_encoder_sites(here->encoder));
        if (tick == here->ticks) {
            here->session->status = FM_COMPLETED;
            here->session->exit_code = 0;
        } else if (tick % 4) {
            continue;
        }
        bool begins = !blocks.size && fm_store_wants_restatement(store, tick * TICK);
        must(fm_encoder_flush(&blocks, here->encoder,
                              begins || tick == here->ticks ? FM_FLUSH_RESTATE : 0));
        /* Many flushes are handed over at once, as waking the store costs more than they do. */
        if (begins || tick % 200 == 0 || tick == here->ticks) {
            fm_store_put(store, &blocks, begins);
            fm_buf_clear(&blocks);
        }
        if (tick % (20000 / here->ranks) == 0)
            must(fm_store_drain(store, FM_NEVER));
        if (!here->first && (tick == here->ticks / 40 * 4 || tick == here->ticks)) {
            must(fm_store_settle(store)); /* or the compressor's buffers would count */
            printf("%zu\n", (mallinfo2().uordblks + mallinfo2().hblkhd) / 1024);
        }
    }
    fm_store_free(store, FM_NEVER);
    fm_buf_free(&blocks);
}

/* Makes it node `number`, with a clock of its own. */
static void name_node(node *here, int number)
{
    fm_session *session = here->session;
    char host[16];
    snprintf(host, sizeof host, "node%d", number);
    must(fm_pool_keep(&session->host, &session->pool, host));
    must(fm_pool_keep(&session->id, &session->pool, fm_unique_id().text));
    here->seed = (uint64_t)number + 1;
    session->start_unix_ns = (1800000000 + (number ? below(here, 120) : 0)) * FM_SECOND;
    int shift = number * here->ranks - here->first;
    session->first_rank = here->first += shift;
    FM_EACH (process, &session->processes)
        process->rank += shift;
    FM_EACH (site, &session->sites)
        site->rank += shift;
}

/* Links to the segments in `original`, and adds one that restates them as another node's. */
static void write_copy(node *here, int number, const char *original, const char *root)
{
    char directory[PATH_MAX], from[PATH_MAX], to[PATH_MAX];
    name_node(here, number);
    must(fm_path_format(directory, "%s/%s", root, here->session->host));
    must(fm_directory_create(directory));
    fm_names names = {0};
    must(fm_capture_segments(&names, original));
    FM_EACH (name, &names) {
        must(fm_path_format(from, "%s/%s", original, *name));
        must(fm_path_format(to, "%s/%s", directory, *name));
        must(link(from, to) < 0 ? fm_fail_errno(FM_EOUTPUT, "cannot link %s", to) : 0);
    }
    fm_buf segment = {0};
    fm_blocks_put_header(&segment);
    must(fm_encoder_flush(&segment, here->encoder, FM_FLUSH_RESTATE));
    must(fm_path_format(to, "%s/99999999" FM_SEGMENT_SUFFIX, directory));
    must(fm_file_replace(to, segment.data, segment.size));
    fm_buf_free(&segment);
    fm_names_free(&names);
}

/* In a child, so that each copy goes on from the same batch. */
static void copy_node(node *here, int number, const char *original, const char *root)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        write_copy(here, number, original, root);
        _exit(0);
    }
    if (child < 0 || waitpid(child, &status, 0) < 0 || status)
        must(fm_fail(FM_EOUTPUT, "cannot make node %d", number));
}

static void define_node(node *here, int number, int nodes)
{
    must(fm_session_create(&here->session, 256));
    fm_session *session = here->session;
    name_node(here, number);
    session->job_id = "generated";
    session->command = "python train.py";
    session->interval = TICK;
    session->world_size = nodes * here->ranks;
    uint32_t space;
    must(fm_session_space(&space, session, FM_SPACE_HOST, "host"));
    session->spaces.items[space].limit = 512 * FM_GIB;
    for (int local = 0; local < here->ranks; local++)
        define_rank(here, local);
    must(fm_encoder_create(&here->encoder, session));
}

int main(int argc, char **argv)
{
    if (argc != 5 && argc != 6)
        return 2;
    setvbuf(stdout, NULL, _IOLBF, 0);
    int nodes = (int)fm_text_number(argv[3]), ranks = (int)fm_text_number(argv[4]);
    int distinct = argc == 6 ? (int)fm_text_number(argv[5]) : nodes;
    for (int i = 0; i < nodes; i++) {
        node here = {.ranks = ranks, .ticks = (int64_t)(strtod(argv[2], NULL) * HOUR)};
        char directory[PATH_MAX];
        define_node(&here, i, nodes);
        must(fm_path_format(directory, "%s/%s", argv[1], here.session->host));
        record(&here, directory);
        while (i + 1 >= distinct && i + 1 < nodes - distinct)
            copy_node(&here, ++i, directory, argv[1]);
        fm_encoder_free(here.encoder);
        fm_session_free(here.session);
    }
    return 0;
}
