/* Times the analyses of a made-up job in memory, so that reading it hides nothing.
 *
 *     analyze_ranks RANKS SAMPLES
 *
 * Each rank has a session of its own, and a model that is split over two GPUs. Its memory outside
 * the allocator spikes every 5 s, in a phase of its own. The last rank rises before the others.
 * Prints each analysis's CPU seconds as JSON, and fails if that rank is not named.
 */
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "analyze/across.h"
#include "analyzer/analyses.h"
#include "base/text.h"
#include "model/phases.h"

#define TICK (100 * FM_MILLISECOND)
#define EPOCH (1800000000 * FM_SECOND)
#define CARD (80 * FM_GIB)

enum {
    RANKS_PER_HOST = 4,
    PERIOD = 50, /* ticks */
};

static int ranks, samples;

static void must(int rc)
{
    if (rc < 0) {
        fprintf(stderr, "analyze_ranks: %s\n", fm_error_message());
        exit(1);
    }
}

static fm_digest_sample sample_of(int rank, int tick)
{
    bool risen = tick >= samples / 3 * 2 + (rank == ranks - 1 ? 0 : samples / 10);
    int64_t noise = (int64_t)(fm_map_hash(&tick, sizeof tick, (uint64_t)rank) % 16) * FM_MIB;
    int64_t pool = (risen ? 50 : 40) * FM_GIB;
    int64_t hidden = (tick % PERIOD == PERIOD / 2 ? 5 : 1) * FM_GIB + noise;
    return (fm_digest_sample){tick * TICK, pool - tick % 7 * FM_GIB - noise, pool, pool + hidden,
                              CARD};
}

static uint32_t add_card(fm_session *session, int number)
{
    char name[16];
    uint32_t space;
    snprintf(name, sizeof name, "gpu%d", number);
    must(fm_session_space(&space, session, FM_SPACE_GPU, name));
    session->spaces.items[space].limit = CARD;
    return space;
}

static void add_rank(fm_job *job, fm_digest *digest, int rank)
{
    fm_session *session;
    char host[24];
    uint32_t phase;
    must(fm_session_create(&session, 0));
    snprintf(host, sizeof host, "node%d", rank / RANKS_PER_HOST);
    must(fm_pool_keep(&session->host, &session->pool, host));
    session->status = FM_COMPLETED;
    session->interval = TICK;
    session->start_unix_ns = EPOCH;
    session->world_size = ranks;
    fm_process process = fm_process_blank();
    process.rank = rank;
    must(FM_PUSH(&session->processes, process));
    must(fm_session_phase(&phase, session, FM_NONE, "exchange"));
    uint32_t space = add_card(session, rank % RANKS_PER_HOST);
    uint32_t second = add_card(session, RANKS_PER_HOST + rank % RANKS_PER_HOST);
    must(fm_space_sample(session, second, FM_RESERVED, 0, FM_GIB, FM_GIB));

    fm_telemetry_event event = fm_telemetry_event_blank();
    event.event_type = "sample";
    event.host = host;
    event.rank = rank;
    event.world_size = ranks;
    event.device_id = 0;
    event.total = CARD;
    for (int tick = 0; tick < samples; tick++) {
        fm_digest_sample now = sample_of(rank, tick);
        int64_t levels[] = {now.allocated, now.reserved, now.used};
        for (fm_level level = FM_ALLOCATED; level <= FM_USED; level++)
            must(fm_space_sample(session, space, level, now.time, levels[level], levels[level]));
        if (tick % PERIOD == PERIOD / 2)
            must(FM_PUSH(&session->spans, (fm_span){phase, 0, 0, now.time - TICK, now.time}));
        event.timestamp_ns = EPOCH + now.time;
        event.allocated = now.allocated;
        event.reserved = now.reserved;
        event.used = now.used;
        must(fm_digest_add(digest, &event, NULL));
    }
    must(fm_job_add(job, session));
}

static double cpu_seconds(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

#define TIMED(name, call)                                                                          \
    do {                                                                                           \
        double began = cpu_seconds();                                                              \
        must(call);                                                                                \
        fm_json_real(&times, name, cpu_seconds() - began);                                         \
    } while (0)

static int find_hidden_memory(fm_findings *findings, const fm_job *job)
{
    FM_EACH (session, &job->sessions)
        FM_TRY(fm_find_hidden_memory(findings, *session));
    return 0;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    ranks = (int)fm_text_number(argv[1]);
    samples = (int)fm_text_number(argv[2]);
    /* They last until the exit. */
    static fm_job job;
    static fm_digest digest;
    static fm_findings findings, all;
    static fm_across across = {.job = &job};
    static fm_buf text, results;
    for (int rank = 0; rank < ranks; rank++)
        add_rank(&job, &digest, rank);

    fm_json times, json;
    fm_json_open(&times, &text, false);
    fm_json_object(&times, NULL);
    TIMED("report: all findings", fm_analyze(&all, &job));
    TIMED("report: ranks and clocks", fm_across_open(&across, &job));
    TIMED("report: first_rank", fm_find_first_rank(&findings, &across));
    TIMED("report: collective", fm_find_collective(&findings, &across));
    TIMED("report: stray_context", fm_find_stray_context(&findings, &across));
    TIMED("report: hidden_memory", find_hidden_memory(&findings, &job));

    fm_gap_rules gaps = {0.05, 2, 0.6, 0.3};
    fm_collective_rules medium = {6, 128 << 20, 0.04, 2.5, 150e6, 120e6, 120e6, 0.5, 0.5};
    fm_json_open(&json, &results, false);
    fm_json_object(&json, NULL);
    TIMED("MemoryAnalyzer: ranks and clocks", fm_digest_finish(&digest));
    TIMED("MemoryAnalyzer: first cause", fm_analyzer_first_cause(&json, "first", &digest));
    TIMED("MemoryAnalyzer: gaps", fm_analyzer_gaps(&json, "gaps", &digest, &gaps));
    TIMED("MemoryAnalyzer: collectives", fm_analyzer_collectives(&json, "tied", &digest, &medium));
    fm_json_object_end(&times);
    must(fm_json_close(&times));
    puts(fm_buf_string(&text));
    const fm_finding *first = findings.list.items;
    return !first || strcmp(first->kind, "first_rank") != 0 || first->rank != ranks - 1;
}
