/* Handing ledgers to the recorder. */
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>

#include "ledger/socket.h"
#include "ledger/writer.h"
#include "support.h"

static int open_port(void **state)
{
    return fm_ledger_port_open((fm_ledger_port **)state);
}

static int close_port(void **state)
{
    fm_ledger_port_free(*state);
    return 0;
}

static void send_file(const fm_ledger_port *port, int fd)
{
    assert_true(fm_writer_send(fd, fm_ledger_port_name(port)));
    close(fd);
}

static void send_ledger(const fm_ledger_port *port, fm_shared_process process)
{
    fm_writer writer;
    send_file(port, fm_writer_open(&writer, &process, SIZE_MAX));
    fm_writer_close(&writer);
}

static fm_ledger_process receive(fm_ledger_port *port)
{
    fm_ledger *ledger = NULL;
    const fm_ledger_view *view = NULL;
    assert_int_equal(fm_ledger_port_receive(&ledger, port), 1);
    assert_ok(fm_ledger_poll(&view, ledger));
    fm_ledger_process process = view ? view->process : (fm_ledger_process){0};
    fm_ledger_free(ledger);
    return process;
}

static bool is_readable(const fm_ledger_port *port)
{
    return poll(&(struct pollfd){fm_ledger_port_fd(port), POLLIN, 0}, 1, 0) == 1;
}

static void assert_nothing_waits(fm_ledger_port *port)
{
    fm_ledger *ledger;
    assert_int_equal(fm_ledger_port_receive(&ledger, port), 0);
    assert_false(is_readable(port));
}

static int connect_silently(const fm_ledger_port *port)
{
    struct sockaddr_un address;
    socklen_t size = fm_socket_address(&address, fm_ledger_port_name(port));
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    assert_true(fd >= 0 && connect(fd, (struct sockaddr *)&address, size) == 0);
    return fd;
}

static void loses_none_while_the_recorder_is_busy(void **state)
{
    for (int rank = 0; rank < 400; rank++)
        send_ledger(*state, (fm_shared_process){.rank = rank});
    assert_true(is_readable(*state));
    for (int rank = 0; rank < 400; rank++)
        assert_int_equal(receive(*state).rank, rank);
    assert_nothing_waits(*state);
}

static void trusts_a_parent_only_from_its_own_namespace(void **state)
{
    send_ledger(*state, (fm_shared_process){.pid = getpid(), .parent = 5});
    send_ledger(*state, (fm_shared_process){.pid = getpid() + 1, .parent = 5});
    assert_int_equal(receive(*state).parent, 5);
    fm_ledger_process contained = receive(*state);
    assert_int_equal(contained.pid, getpid());
    assert_int_equal(contained.parent, FM_UNKNOWN);
}

static void a_silent_peer_holds_up_nobody(void **state)
{
    int silent = connect_silently(*state);
    send_ledger(*state, (fm_shared_process){.rank = 3});
    assert_int_equal(receive(*state).rank, 3);
    assert_nothing_waits(*state);
    assert_int_equal(write(silent, "x", 1), 1);
    assert_true(is_readable(*state));
    assert_nothing_waits(*state);
    close(silent);
}

static int memory_file(size_t size, uint64_t magic, int seals)
{
    int fd = memfd_create("test", MFD_ALLOW_SEALING);
    assert_true(fd >= 0 && write(fd, &magic, sizeof magic) > 0 && ftruncate(fd, (off_t)size) == 0 &&
                fcntl(fd, F_ADD_SEALS, seals) == 0);
    return fd;
}

static void skips_what_is_no_sealed_ledger(void **state)
{
    size_t size = fm_part_offset(FM_PARTS, 0);
    close(connect_silently(*state));
    send_file(*state, open("/dev/null", O_RDWR));
    send_file(*state, memory_file(size, FM_LEDGER_MAGIC, 0));
    send_file(*state, memory_file(size, FM_LEDGER_MAGIC, F_SEAL_SHRINK | F_SEAL_WRITE));
    send_file(*state, memory_file(size - 1, FM_LEDGER_MAGIC, F_SEAL_SHRINK));
    send_file(*state, memory_file(size, FM_LEDGER_MAGIC + 1, F_SEAL_SHRINK));
    assert_nothing_waits(*state);
    send_file(*state, memory_file(size, FM_LEDGER_MAGIC, F_SEAL_SHRINK));
    assert_int_equal(receive(*state).pid, getpid());
}

int main(void)
{
#define port_test(f) cmocka_unit_test_setup_teardown(f, open_port, close_port)
    const struct CMUnitTest tests[] = {
        port_test(loses_none_while_the_recorder_is_busy),
        port_test(trusts_a_parent_only_from_its_own_namespace),
        port_test(a_silent_peer_holds_up_nobody),
        port_test(skips_what_is_no_sealed_ledger),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
