/* Writes the capture of a made-up training job, on a simulated clock.
 *
 *     generate_capture DIRECTORY HOURS NODES RANKS_PER_NODE
 *
 * Each rank has a GPU, and a training step whose 60 stacks all move between any two writes of the
 * sites. With several nodes, clocks are up to two minutes apart, and the last rank but two rises at
 * two thirds of the run, 30 s before the others. Prints its heap in KiB at a tenth and at the end.
 */
#include <malloc.h>
#include <stdio.h>

#include "base/text.h"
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

    uint32_t first = (uint32_t)local * (BUSY_SITES + IDLE_SITES);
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

static void record(node *here, const char *directory)
{
    fm_store *store;
    fm_buf blocks = {0};
    must(fm_store_open(&store, directory, 256 * FM_MIB));
    for (int64_t tick = 0; tick <= here->ticks; tick++) {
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
        bool begins = fm_store_wants_restatement(store, tick * TICK);
        fm_buf_clear(&blocks);
        must(fm_encoder_flush(&blocks, here->encoder,
                              begins || tick == here->ticks ? FM_FLUSH_RESTATE : 0));
        fm_store_put(store, &blocks, begins);
        if (tick % 2000 == 0)
            must(fm_store_drain(store, FM_NEVER));
        if (!here->first && (tick == here->ticks / 40 * 4 || tick == here->ticks)) {
            must(fm_store_drain(store, FM_NEVER));
            printf("%zu\n", (mallinfo2().uordblks + mallinfo2().hblkhd) / 1024);
        }
    }
    fm_store_free(store, FM_NEVER);
    fm_buf_free(&blocks);
}

int main(int argc, char **argv)
{
    if (argc != 5)
        return 2;
    int nodes = (int)fm_text_number(argv[3]), ranks = (int)fm_text_number(argv[4]);
    for (int i = 0; i < nodes; i++) {
        node here = {.ranks = ranks, .first = i * ranks, .seed = (uint64_t)i + 1};
        here.ticks = (int64_t)(strtod(argv[2], NULL) * 72000);
        must(fm_session_create(&here.session, 256));
        fm_session *session = here.session;
        fm_name id = fm_unique_id();
        char host[16], directory[4096];
        snprintf(host, sizeof host, "node%d", i);
        session->id = id.text;
        session->host = host;
        session->job_id = "generated";
        session->command = "python train.py";
        session->interval = TICK;
        session->first_rank = here.first;
        session->world_size = nodes * ranks;
        session->start_unix_ns = (1800000000 + (i ? below(&here, 120) : 0)) * FM_SECOND;
        uint32_t space;
        must(fm_session_space(&space, session, FM_SPACE_HOST, "host"));
        session->spaces.items[space].limit = 512 * FM_GIB;
        for (int local = 0; local < ranks; local++)
            define_rank(&here, local);
        must(fm_encoder_create(&here.encoder, session));
        must(fm_path_format(directory, "%s/%s", argv[1], host));
        record(&here, directory);
        fm_encoder_free(here.encoder);
        fm_session_free(session);
    }
    return 0;
}
