/* The ledger against a naive model, and against writers that race, die and scribble. */
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ledger/writer.h"
#include "support.h"

enum {
    SITES = 40,
    SPACES = 2,
    SMALLEST = 464 * 1024 /* holds only the most halved ledger */
};

typedef struct pair {
    fm_writer writer;
    fm_ledger *ledger;
} pair;

static void pair_open(pair *out, size_t max_bytes)
{
    int fd = fm_writer_open(&out->writer, &(fm_shared_process){.pid = 7, .parent = 6}, max_bytes);
    assert_true(fd >= 0);
    assert_ok(fm_ledger_open(&out->ledger, fd, 7));
    close(fd);
}

static void pair_close(pair *both)
{
    fm_writer_close(&both->writer);
    fm_ledger_free(both->ledger);
}

static const fm_ledger_view *poll_ledger(fm_ledger *ledger)
{
    const fm_ledger_view *view = NULL;
    assert_ok(fm_ledger_poll(&view, ledger));
    return view;
}

static uint32_t site_at_line(fm_writer *writer, uint32_t space, int line)
{
    fm_shared_node node = {FM_NONE, fm_writer_name(writer, "job.py", 6),
                           fm_writer_name(writer, "main", 4), line};
    return fm_writer_site(writer, space, fm_writer_node(writer, node), 0);
}

/* Copies every site at every freeze. Site i is in space i % SPACES. */
typedef struct model {
    fm_ledger_site sites[SITES], polled[SITES];
    struct model_space {
        int64_t total, high, peak, record, bar, watch, since_refusal;
        uint32_t refusals;
        bool moved, moved_past_watch; /* since the last poll: now, and at the last request */
    } spaces[SPACES];
    bool ended;
} model;

static void model_check_peak(model *naive, uint32_t index)
{
    struct model_space *space = &naive->spaces[index];
    if (space->total <= space->bar && space->total <= space->record)
        return;
    space->peak = space->bar = space->total;
    space->record = FM_MAX(space->record, space->total);
    space->moved = true;
    for (uint32_t i = index; i < SITES; i += SPACES)
        naive->sites[i].at_peak = naive->sites[i].live;
}

static void model_change(model *naive, uint32_t index, int64_t bytes)
{
    struct model_space *space = &naive->spaces[index % SPACES];
    fm_ledger_site *site = &naive->sites[index];
    if (space->watch) {
        space->bar = FM_MAX(space->watch - 1, space->moved_past_watch ? space->peak : 0);
        space->watch = 0;
        model_check_peak(naive, index % SPACES);
    }
    site->live += bytes;
    site->high = FM_MAX(site->high, site->live);
    site->at_end = naive->ended ? site->at_end : site->live;
    space->total += bytes;
    space->high = FM_MAX(space->high, space->total);
    space->since_refusal += space->refusals ? FM_MAX(bytes, 0) : 0;
    model_check_peak(naive, index % SPACES);
}

static void compare(model *naive, fm_ledger *ledger)
{
    const fm_ledger_view *view = poll_ledger(ledger);
    assert_int_equal(view->process.ended, naive->ended);
    for (int i = 0; i < SPACES; i++) {
        struct model_space *space = &naive->spaces[i];
        assert_int_equal(view->spaces[i].allocated, space->total);
        assert_int_equal(view->spaces[i].allocated_high, space->high);
        assert_int_equal(view->spaces[i].peak, space->peak);
        assert_int_equal(view->spaces[i].peak_moved, space->moved);
        assert_int_equal(view->spaces[i].refusals, space->refusals);
        assert_int_equal(view->spaces[i].allocated_since_refusal, space->since_refusal);
        space->high = space->total;
        space->moved = false;
    }
    int listed[SITES] = {0};
    for (size_t i = 0; i < view->changed_count; i++)
        listed[view->changed[i]]++;
    for (uint32_t i = 0; i < SITES; i++) {
        fm_ledger_site got, *wanted = &naive->sites[i], *before = &naive->polled[i];
        fm_ledger_site_get(&got, ledger, i);
        assert_int_equal(got.live, wanted->live);
        assert_int_equal(got.high, wanted->high);
        assert_int_equal(got.at_peak, wanted->at_peak);
        assert_int_equal(got.at_refusal, wanted->at_refusal);
        assert_int_equal(got.at_end, wanted->at_end);
        assert_in_range(listed[i], got.live != before->live || got.high != before->high, 1);
        *before = got;
        wanted->high = wanted->live;
    }
}

static void take_random_step(pair *both, model *naive, uint64_t *seed)
{
    uint32_t index = random_next(seed) % SITES, space = index % SPACES;
    uint64_t choice = random_next(seed) % 20000;
    if (choice == 0) {
        fm_writer_end(&both->writer);
        naive->ended = true;
    } else if (choice < 40) {
        fm_writer_refuse(&both->writer, index, 1);
        naive->spaces[space].refusals++;
        naive->spaces[space].since_refusal = 0;
        for (uint32_t i = space; i < SITES; i += SPACES)
            naive->sites[i].at_refusal = naive->sites[i].live;
    } else if (choice < 200) {
        int64_t bytes =
            (int64_t)(random_next(seed) % (2 * (uint64_t)naive->spaces[space].total + 1));
        fm_ledger_peak_watch(both->ledger, space, bytes);
        naive->spaces[space].watch = bytes + 1;
        naive->spaces[space].moved_past_watch = naive->spaces[space].moved;
    } else {
        uint64_t most = choice % 2 ? 4 * FM_MIB : (uint64_t)naive->sites[index].live + 1;
        int64_t bytes = (int64_t)(random_next(seed) % most) * (choice % 2 ? 1 : -1);
        fm_writer_change(&both->writer, index, bytes, 16);
        model_change(naive, index, bytes);
    }
}

static void agrees_with_a_naive_model(void **state)
{
    (void)state;
    for (uint64_t run = 1; run <= 10; run++) {
        pair both;
        model naive = {0};
        uint64_t seed = run;
        pair_open(&both, SIZE_MAX);
        for (uint32_t i = 0; i < SITES; i++)
            assert_int_equal(site_at_line(&both.writer, i % SPACES, (int)i), i);
        for (int poll = 0; poll < 1000; poll++) {
            /* Mostly few enough to follow the log, and at times enough to lap it. */
            uint64_t steps = random_next(&seed) % (poll % 400 == 399 ? 3 * FM_LEDGER_LOG : 50);
            while (steps--)
                take_random_step(&both, &naive, &seed);
            compare(&naive, both.ledger);
        }
        pair_close(&both);
    }
}

/* The reader works out a request from a poll, and the writer does not wait for it. */
static void a_stale_request_keeps_an_unread_peak(void **state)
{
    (void)state;
    pair both;
    pair_open(&both, SIZE_MAX);
    uint32_t early = site_at_line(&both.writer, FM_LEDGER_HOST, 1);
    uint32_t spike = site_at_line(&both.writer, FM_LEDGER_HOST, 2);
    fm_writer_change(&both.writer, early, 32, 16);
    assert_int_equal(poll_ledger(both.ledger)->spaces[FM_LEDGER_HOST].peak, 32);
    fm_writer_change(&both.writer, spike, 512, 32);
    fm_writer_change(&both.writer, spike, -512, 32);
    fm_ledger_peak_watch(both.ledger, FM_LEDGER_HOST, 32);
    fm_writer_change(&both.writer, early, 64, 48);

    assert_int_equal(poll_ledger(both.ledger)->spaces[FM_LEDGER_HOST].peak, 544);
    fm_ledger_site site;
    fm_ledger_site_get(&site, both.ledger, spike);
    assert_int_equal(site.at_peak, 512);

    /* Once it has been read, the same request is met. */
    fm_ledger_peak_watch(both.ledger, FM_LEDGER_HOST, 32);
    fm_writer_change(&both.writer, early, 1, 64);
    assert_int_equal(poll_ledger(both.ledger)->spaces[FM_LEDGER_HOST].peak, 97);
    pair_close(&both);
}

static void keeps_the_latest_large_events(void **state)
{
    (void)state;
    pair both;
    pair_open(&both, SIZE_MAX);
    uint32_t site = site_at_line(&both.writer, FM_LEDGER_HOST, 1);
    fm_writer_change(&both.writer, site, FM_MIB, 32);
    fm_writer_change(&both.writer, site, FM_MIB - 1, 48);
    fm_writer_change(&both.writer, site, -FM_MIB, 32);
    const fm_ledger_view *view = poll_ledger(both.ledger);
    assert_int_equal(view->event_count, 2);
    assert_true(view->events[1].bytes == -FM_MIB && view->events[1].address == 32);

    for (uint64_t i = 1; i <= 1000; i++)
        fm_writer_change(&both.writer, site, FM_MIB, i);
    view = poll_ledger(both.ledger);
    assert_in_range(view->event_count, FM_LEDGER_EVENTS - 1, FM_LEDGER_EVENTS);
    for (size_t i = 0; i < view->event_count; i++)
        assert_int_equal(view->events[i].address, 1001 - view->event_count + i);
    assert_int_equal(poll_ledger(both.ledger)->event_count, 0);
    pair_close(&both);
}

static void overflow_keeps_every_byte(void **state)
{
    (void)state;
    pair both;
    pair_open(&both, SMALLEST);
    for (int line = 0; line < 20000; line++)
        fm_writer_change(&both.writer, site_at_line(&both.writer, FM_LEDGER_HOST, line), 10, 16);
    for (int i = FM_LEDGER_FIRST_GPU; i < FM_LEDGER_SPACES; i++) {
        uint32_t space = fm_writer_gpu(&both.writer, i, "GPU-1", "");
        fm_writer_change(&both.writer, site_at_line(&both.writer, space, 1), 10, 16);
    }
    assert_int_equal(fm_writer_gpu(&both.writer, 99, "", ""), FM_NONE);

    const fm_ledger_view *view = poll_ledger(both.ledger);
    int64_t total = 0, overflow_sites = 0;
    for (uint32_t i = 0; i < view->site_count; i++) {
        fm_ledger_site site;
        fm_ledger_site_get(&site, both.ledger, i);
        total += site.live;
        overflow_sites += site.flags == FM_LEDGER_SITE_OVERFLOW && site.stack == FM_NONE;
    }
    assert_int_equal(view->process.flags, FM_LEDGER_SITES_FULL);
    assert_int_equal(total, 10 * (20000 + 32));
    assert_int_equal(overflow_sites, 1 + 32);
    pair_close(&both);
}

static void assert_size(int64_t bytes)
{
    assert_in_range(bytes, 0, FM_BYTES_MAX);
}

static void assert_view_is_in_range(fm_ledger *ledger)
{
    const fm_ledger_view *view = poll_ledger(ledger);
    for (int i = 0; i < FM_LEDGER_SPACES; i++) {
        const fm_ledger_space *space = &view->spaces[i];
        assert_in_range(space->allocated, 0, space->allocated_high);
        assert_size(space->allocated_high);
        assert_size(space->peak), assert_size(space->at_end);
        assert_size(fm_known(space->refused_bytes) ? space->refused_bytes : 0);
        assert_in_range(space->reserved + 1, 0, FM_BYTES_MAX + 1);
        assert_true(!space->refusals || space->refused_site < view->site_count);
        assert_true(strlen(space->uuid) < sizeof space->uuid &&
                    strlen(space->pci) < sizeof space->pci);
    }
    for (uint32_t i = 0; i < view->site_count; i++) {
        fm_ledger_site site;
        fm_ledger_site_get(&site, ledger, i);
        assert_true(site.space < FM_LEDGER_SPACES);
        assert_true(site.stack == FM_NONE || site.stack < view->node_count);
        assert_in_range(site.live, 0, site.high);
        assert_size(site.high), assert_size(site.at_peak), assert_size(site.at_refusal),
            assert_size(site.at_end);
    }
    for (uint32_t i = 0; i < view->node_count; i++) {
        fm_ledger_node node;
        fm_ledger_node_get(&node, ledger, i);
        assert_true(node.caller == FM_NONE || node.caller < i);
        assert_true(strlen(node.file) < FM_LEDGER_NAME_MAX);
    }
    for (size_t i = 0; i < view->changed_count; i++)
        assert_true(view->changed[i] < view->site_count);
    for (size_t i = 0; i < view->event_count; i++)
        assert_true(view->events[i].site < view->site_count);
}

static void survives_scribbling(void **state)
{
    (void)state;
    for (uint64_t run = 1; run <= 40; run++) {
        pair both;
        uint64_t seed = run;
        pair_open(&both, SMALLEST);
        for (int line = 0; line < 50; line++)
            fm_writer_change(&both.writer, site_at_line(&both.writer, 0, line), FM_MIB, 16);
        for (int poll = 0; poll < 8; poll++) {
            assert_view_is_in_range(both.ledger);
            for (int i = 0; i < 10 << poll; i++) {
                /* Most damage goes where the counts and the used entries are. */
                uint32_t *words = both.writer.parts[random_next(&seed) % FM_PARTS].data;
                size_t reach = (size_t)16 << random_next(&seed) % 11;
                uint64_t value = random_next(&seed);
                words[random_next(&seed) % reach] = (uint32_t)(value >> 32) >> value % 32;
            }
        }
        for (int i = 0; i < FM_PARTS; i++)
            memset(both.writer.parts[i].data, run % 2 ? 0xff : 0x7f, FM_LEDGER_PAGE);
        assert_view_is_in_range(both.ledger);
        pair_close(&both);
    }
}

/* Each site in turn holds a block larger than any before, so the peak never rests. */
static _Noreturn void write_for_ever(const char *port_name)
{
    fm_writer writer;
    int fd = fm_writer_open(&writer, &(fm_shared_process){0}, SIZE_MAX);
    if (fd < 0 || !fm_writer_send(fd, port_name))
        _exit(1);
    for (int64_t size = 1;; size++) {
        uint32_t site = site_at_line(&writer, FM_LEDGER_HOST, (int)(size % 3000));
        fm_writer_change(&writer, site, size, 16);
        fm_writer_change(&writer, site, -size, 16);
    }
}

static void follows_a_busy_writer_until_it_is_killed(void **state)
{
    (void)state;
    fm_ledger_port *port = NULL;
    assert_ok(fm_ledger_port_open(&port));
    for (int run = 0; run < 10; run++) {
        pid_t writer = fork();
        if (writer == 0) {
            alarm(120); /* should the test fail first */
            write_for_ever(fm_ledger_port_name(port));
        }
        fm_ledger *ledger = NULL;
        while (fm_ledger_port_receive(&ledger, port) == 0)
            assert_int_equal(waitpid(writer, NULL, WNOHANG), 0);
        int64_t highest = 0;
        while (highest < 20000)
            highest = FM_MAX(highest, poll_ledger(ledger)->spaces[0].allocated_high);
        kill(writer, SIGKILL);
        waitpid(writer, NULL, 0);

        const fm_ledger_view *view = poll_ledger(ledger);
        int64_t at_peak = 0, peak = view->spaces[0].peak;
        for (uint32_t i = 0; i < view->site_count; i++) {
            fm_ledger_site site;
            fm_ledger_site_get(&site, ledger, i);
            at_peak += site.at_peak;
        }
        /* Only the one update that the kill cut short may be missing. */
        assert_in_range(FM_MAX(highest, view->spaces[0].allocated_high), peak, peak + 1);
        assert_in_range(at_peak, peak - 1, peak);
        fm_ledger_free(ledger);
    }
    fm_ledger_port_free(port);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_a_naive_model),
        cmocka_unit_test(a_stale_request_keeps_an_unread_peak),
        cmocka_unit_test(keeps_the_latest_large_events),
        cmocka_unit_test(overflow_keeps_every_byte),
        cmocka_unit_test(survives_scribbling),
        cmocka_unit_test(follows_a_busy_writer_until_it_is_killed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
