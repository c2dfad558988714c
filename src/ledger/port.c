/* Receives ledgers. A stream socket's backlog holds them while the recorder is busy. */
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/random.h>

#include "base/clock.h"
#include "ledger/reader.h"
#include "ledger/socket.h"
#include "os/file.h"

enum {
    MAX_WAITING = 128,
    ANSWER_MILLISECONDS = 2000,
    BACKLOG = 65535 /* the kernel lowers it to net.core.somaxconn */
};

struct fm_ledger_port {
    int listener, poller;
    char name[64];
    /* Peers that have connected and not yet sent, oldest first. */
    struct peer {
        int fd, pid;
    } waiting[MAX_WAITING];
    size_t waiting_count;
    bool takes_requests, asked;
};

static int watch(const fm_ledger_port *port, int fd)
{
    return epoll_ctl(port->poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN});
}

int fm_ledger_port_open(fm_ledger_port **out)
{
    fm_ledger_port *port = calloc(1, sizeof *port);
    if (!port)
        return fm_fail_memory();
    /* Containers that share a network namespace share these names, and repeat process ids. */
    uint64_t unique;
    if (getrandom(&unique, sizeof unique, GRND_NONBLOCK) != sizeof unique)
        unique = (uint64_t)fm_clock_wall();
    snprintf(port->name, sizeof port->name, "floodmark-%d-%016" PRIx64, getpid(), unique);

    struct sockaddr_un address;
    socklen_t size = fm_socket_address(&address, port->name);
    port->poller = epoll_create1(EPOLL_CLOEXEC);
    port->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (port->poller < 0 || port->listener < 0 ||
        bind(port->listener, (struct sockaddr *)&address, size) < 0 ||
        listen(port->listener, BACKLOG) < 0 || watch(port, port->listener) < 0) {
        int status = fm_fail_errno(FM_ESYSTEM, "cannot listen for the job's processes");
        fm_ledger_port_free(port);
        return status;
    }
    *out = port;
    return 0;
}

const char *fm_ledger_port_name(const fm_ledger_port *port)
{
    return port->name;
}

int fm_ledger_port_fd(const fm_ledger_port *port)
{
    return port->poller;
}

static void dismiss(fm_ledger_port *port, size_t index)
{
    /* Closing is not enough while a forked child shares the descriptor. */
    epoll_ctl(port->poller, EPOLL_CTL_DEL, port->waiting[index].fd, NULL);
    close(port->waiting[index].fd);
    port->waiting_count--;
    memmove(&port->waiting[index], &port->waiting[index + 1],
            (port->waiting_count - index) * sizeof *port->waiting);
}

/* False if the peer has yet to speak. Otherwise `*fd` is what it sent, or -1. */
static bool hear(int *fd, fm_ledger_port *port, int peer)
{
    fm_socket_message message;
    fm_socket_message_init(&message);
    ssize_t size = recvmsg(peer, &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    const struct cmsghdr *rights = size > 0 ? CMSG_FIRSTHDR(&message.header) : NULL;
    *fd = -1;
    if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS &&
        rights->cmsg_len == CMSG_LEN(sizeof *fd))
        memcpy(fd, CMSG_DATA(rights), sizeof *fd);
    if (size > 0 && !rights && message.byte == FM_SOCKET_FREE_CACHES) {
        port->asked |= port->takes_requests;
        send(peer, &port->takes_requests, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    }
    return true;
}

static bool take_oldest(fm_ledger **out, fm_ledger_port *port)
{
    for (size_t i = 0; i < port->waiting_count;) {
        struct peer peer = port->waiting[i];
        int fd;
        if (!hear(&fd, port, peer.fd)) {
            i++;
            continue;
        }
        dismiss(port, i);
        bool opened = fd >= 0 && fm_ledger_open(out, fd, peer.pid) == 0;
        fm_file_close(&fd);
        if (opened)
            return true;
    }
    return false;
}

int fm_ledger_port_receive(fm_ledger **out, fm_ledger_port *port)
{
    /* Looking again after each accept puts a process's forked ledger before its exec'd one. */
    for (int accepted = 0; accepted < BACKLOG; accepted++) {
        if (take_oldest(out, port))
            return 1;
        /* An accept builds a whole socket before it finds that nobody is there. */
        if (poll(&(struct pollfd){port->listener, POLLIN, 0}, 1, 0) == 0)
            return 0;
        struct peer peer = {.fd = accept4(port->listener, NULL, NULL, SOCK_CLOEXEC)};
        if (peer.fd < 0) {
            if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED)
                return 0;
            return fm_fail_errno(FM_ESYSTEM, "cannot receive a process's ledger");
        }
        if (!fm_socket_peer_is_ours(&peer.pid, peer.fd)) {
            close(peer.fd);
            continue;
        }
        if (port->waiting_count == MAX_WAITING)
            dismiss(port, 0);
        watch(port, peer.fd); /* without it, the peer is still heard on the next call */
        port->waiting[port->waiting_count++] = peer;
    }
    return 0;
}

bool fm_ledger_port_was_asked(fm_ledger_port *port)
{
    bool asked = port->asked;
    port->asked = false;
    port->takes_requests = true;
    return asked;
}

int fm_ledger_port_ask(const char *name)
{
    struct sockaddr_un address;
    socklen_t size = fm_socket_address(&address, name);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), recorder;
    char byte = FM_SOCKET_FREE_CACHES;
    bool answered = fd >= 0 && size && connect(fd, (struct sockaddr *)&address, size) == 0 &&
                    fm_socket_peer_is_ours(&recorder, fd) &&
                    send(fd, &byte, 1, MSG_NOSIGNAL) == 1 &&
                    poll(&(struct pollfd){fd, POLLIN, 0}, 1, ANSWER_MILLISECONDS) == 1 &&
                    recv(fd, &byte, 1, 0) == 1;
    fm_file_close(&fd);
    if (!answered)
        return fm_fail(FM_EABSENT, "the job's recorder does not answer");
    return byte ? 0 : fm_fail(FM_EABSENT, "the job was started with --no-agent");
}

void fm_ledger_port_free(fm_ledger_port *port)
{
    if (!port)
        return;
    for (size_t i = 0; i < port->waiting_count; i++)
        close(port->waiting[i].fd);
    fm_file_close(&port->listener);
    fm_file_close(&port->poller);
    free(port);
}
