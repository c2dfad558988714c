/* Sessions built by hand, for the tests of the analyses. */
#pragma once

#include <string.h>

#include "analyze/findings.h"
#include "support.h"

#define TENTH (FM_SECOND / 10)

enum {
    TICKS = 300
};

typedef struct scene {
    fm_job job;
    fm_findings findings;
    fm_session *session;
    uint32_t space;
} scene;

/* What is added to the scene from now on goes into this session. */
static inline void add_session(scene *s)
{
    assert_ok(fm_session_create(&s->session, 0));
    assert_ok(fm_job_add(&s->job, s->session));
    s->session->exit_code = 0;
    s->session->interval = TENTH;
    s->session->duration = TICKS * TENTH;
}

static inline int begin(void **state)
{
    scene *s = *state = calloc(1, sizeof *s);
    assert_non_null(s);
    add_session(s);
    return 0;
}

static inline int end(void **state)
{
    scene *s = *state;
    fm_findings_free(&s->findings);
    fm_job_free(&s->job);
    free(s);
    return 0;
}

static inline fm_space *add_space(scene *s, fm_space_kind kind, int64_t limit_mib)
{
    static const char *const names[] = {"host", "gpu0", "shm"};
    assert_ok(fm_session_space(&s->space, s->session, kind, names[kind]));
    s->session->spaces.items[s->space].limit = limit_mib * FM_MIB;
    return &s->session->spaces.items[s->space];
}

static inline void read_at(scene *s, fm_level level, int64_t tick, int64_t mib)
{
    assert_ok(
        fm_space_sample(s->session, s->space, level, tick * TENTH, mib * FM_MIB, mib * FM_MIB));
}

static inline void add_ramp(scene *s, fm_level level, int64_t start_mib, int64_t mib_a_tick)
{
    for (int64_t tick = 0; tick <= TICKS; tick++)
        read_at(s, level, tick, start_mib + tick * mib_a_tick);
}

static inline uint32_t stack_at(scene *s, int line)
{
    uint32_t frame, stack;
    fm_frame place = {FM_FRAME_USER, line, "/job/train.py", "main", NULL};
    assert_ok(fm_stacks_frame(&frame, &s->session->stacks, &s->session->pool, place));
    assert_ok(fm_stacks_push(&stack, &s->session->stacks, FM_NONE, frame));
    return stack;
}

/* The stack with a library's frame inside it. */
static inline uint32_t called_from(scene *s, uint32_t stack, const char *file, const char *function)
{
    uint32_t frame;
    fm_frame place = {FM_FRAME_LIBRARY, 1, file, function, NULL};
    assert_ok(fm_stacks_frame(&frame, &s->session->stacks, &s->session->pool, place));
    assert_ok(fm_stacks_push(&stack, &s->session->stacks, stack, frame));
    return stack;
}

static inline fm_site *add_site(scene *s, int line, int rank, uint32_t flags, int64_t mib_a_tick)
{
    uint32_t site;
    assert_ok(fm_session_site(&site, s->session, s->space, stack_at(s, line), rank, flags));
    for (int64_t tick = 1; tick <= TICKS; tick++)
        assert_ok(fm_site_sample(s->session, site, tick * TENTH, tick * mib_a_tick * FM_MIB, 0));
    return &s->session->sites.items[site];
}

static inline void add_holder(scene *s, const char *name, int64_t tick, int64_t mib, uint32_t stack,
                              uint32_t flags)
{
    fm_holder holder = {.space = s->space,
                        .process = FM_NONE,
                        .stack = stack,
                        .flags = flags,
                        .time = tick * TENTH,
                        .bytes = mib * FM_MIB,
                        .items = tick,
                        .name = name,
                        .description = "list of tensors"};
    assert_ok(FM_PUSH(&s->session->holders, holder));
}

static inline size_t analyze(scene *s)
{
    fm_findings_free(&s->findings);
    assert_ok(fm_analyze(&s->findings, &s->job));
    return s->findings.list.count;
}

static inline const fm_finding *only(scene *s, const char *kind, fm_severity severity)
{
    assert_int_equal(analyze(s), 1);
    assert_string_equal(s->findings.list.items->kind, kind);
    assert_int_equal(s->findings.list.items->severity, severity);
    return s->findings.list.items;
}

static inline void assert_says(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" lacks \"%s\"", text, part);
}

#define scene_test(f) cmocka_unit_test_setup_teardown(f, begin, end)
