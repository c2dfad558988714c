#include "ledger/socket.h"
#include "ledger/writer.h"

bool fm_writer_send(int fd, const char *port_name)
{
    struct sockaddr_un address;
    socklen_t size = fm_socket_address(&address, port_name);
    int port = size ? socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0) : -1;
    if (port < 0)
        return false;

    fm_socket_message message;
    fm_socket_message_init(&message);
    struct cmsghdr rights = {
        .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(message.control, &rights, sizeof rights);
    memcpy(message.control + CMSG_LEN(0), &fd, sizeof fd);

    int recorder;
    bool sent = connect(port, (struct sockaddr *)&address, size) == 0 &&
                fm_socket_peer_is_ours(&recorder, port) &&
                sendmsg(port, &message.header, MSG_NOSIGNAL) == 1;
    close(port);
    return sent;
}
