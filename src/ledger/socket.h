/* What both ends of the hand-over share. The message is one byte and one descriptor. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Sent without a descriptor, this byte asks to free caches. The answer is whether that will be. */
#define FM_SOCKET_FREE_CACHES 'F'

/* Fills in the abstract address `name` and returns its size, or 0 if it is empty or too long. */
static inline socklen_t fm_socket_address(struct sockaddr_un *out, const char *name)
{
    size_t size = strlen(name);
    *out = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (!size || size + 2 > sizeof out->sun_path)
        return 0;
    memcpy(out->sun_path + 1, name, size + 1);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + size);
}

/* Abstract sockets have no permissions, so each end checks the other. */
static inline bool fm_socket_peer_is_ours(int *pid, int fd)
{
    struct ucred peer = {0};
    socklen_t size = sizeof peer;
    bool known = getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0;
    *pid = peer.pid;
    return known && peer.uid == geteuid();
}

typedef struct fm_socket_message {
    struct msghdr header;
    struct iovec part;
    char byte;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
} fm_socket_message;

static inline void fm_socket_message_init(fm_socket_message *out)
{
    *out = (fm_socket_message){
        .header = {.msg_iov = &out->part,
                   .msg_iovlen = 1,
                   .msg_control = out->control,
                   .msg_controllen = CMSG_LEN(sizeof(int))},
        .part = {&out->byte, 1},
    };
}
