#include "os/descriptors.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/text.h"
#include "os/file.h"

void fm_descriptors_list(fm_descriptors *out)
{
    fm_names names = {0};
    fm_directory_list(&names, "/proc/self/fd");
    FM_EACH (name, &names) {
        int fd = (int)fm_text_number(*name);
        /* One of them was the listing's own. */
        if (fcntl(fd, F_GETFD) >= 0 && FM_PUSH(out, fd) < 0)
            break;
    }
    fm_names_free(&names);
}

void fm_descriptors_release(const fm_descriptors *descriptors)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    FM_EACH (fd, descriptors) {
        if (*fd > STDERR_FILENO)
            close(*fd);
        else if (*fd != STDERR_FILENO && null >= 0)
            dup2(null, *fd);
    }
    fm_file_close(&null);
}
