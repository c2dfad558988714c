/* Telemetry events, reduced to what the Python analyzers need. They report exact samples, so the
 * model's merged series would not do. */
#pragma once

#include "analyzer/spans.h"
#include "formats/json_writer.h"
#include "formats/telemetry_stream.h"

/* A `sample` row. A size may be FM_UNKNOWN. */
typedef struct fm_digest_sample {
    int64_t time, allocated, reserved, used, total;
} fm_digest_sample;

typedef struct fm_digest_device {
    int64_t id;
    int64_t most_allocated; /* in any row, so with the peaks between samples */
    FM_VEC(fm_digest_sample) samples;
} fm_digest_device;

/* Where a sample's metadata says that it came from. */
typedef struct fm_digest_origin {
    int64_t time, thread;
    const char *scope_id;
} fm_digest_origin;

/* One rank in one session. All times are Unix times by its own clock. */
typedef struct fm_digest_member {
    const char *session_id, *host, *job_id; /* any may be NULL */
    int64_t rank, world_size;
    int64_t first, last, sample_count, other_count;
    int64_t skew, doubt; /* as in fm_alignment */
    bool in_job;
    FM_VEC(fm_digest_device) devices;
    fm_span_rows spans;
    FM_VEC(int64_t) markers; /* when an event named a collective */
    FM_VEC(fm_digest_origin) origins;
} fm_digest_member;

/* A zeroed one is empty. */
typedef struct fm_digest {
    FM_VEC(fm_digest_member) members; /* once finished: by rank, then the latest first */
    const char *job_id;               /* the commonest, whose members are `in_job` */
    size_t job_count, rank_count;     /* the second counts those of the job that have samples */
    int64_t world_size;

    fm_pool pool;
    fm_map by_key;
    fm_buf scratch;
    uint64_t plain[256]; /* hashes of recent texts that name no collective */
} fm_digest;

/* Takes events in any order. `metadata` may be NULL. */
int fm_digest_add(fm_digest *digest, const fm_telemetry_event *event,
                  const fm_json_value *metadata);

/* Keeps only one session and, if `join`, the sessions of its job's other ranks. */
int fm_digest_select(fm_digest *digest, const char *session_id, bool join);

/* Orders everything, pairs the phases, finds the job and aligns its clocks. Call it once. */
int fm_digest_finish(fm_digest *digest);

void fm_digest_member_free(fm_digest_member *member);
void fm_digest_free(fm_digest *digest);

/* The index of the first of `count` items at or after `time`. Each item starts with its time. */
size_t fm_digest_search(const void *items, size_t count, size_t size, int64_t time);
#define FM_DIGEST_SEARCH(vec, time)                                                                \
    fm_digest_search((vec)->items, (vec)->count, sizeof *(vec)->items, time)

/* Writes "moment": the session, rank, hints and open spans from which a phase is resolved. */
void fm_digest_moment(fm_json *json, const fm_digest_member *member, int64_t time);
