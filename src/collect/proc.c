#include "collect/proc.h"

#include <dirent.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "os/file.h"

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    STATE = 3,
    PARENT = 4,
    FLAGS = 9,
    MINOR_FAULTS = 10,
    MAJOR_FAULTS = 12,
    THREADS = 20,
    STARTED = 22,
    MAPPED = 23,
    RESIDENT = 24,
    CODE_START = 26,
    STACK_START = 28,
    EXIT_SIGNAL = 38,
};

enum {
    FLAG_EXITING = 0x4,
    FLAG_FORKED_NO_EXEC = 0x40,
    COMMAND_MAX = 4096,
};

int fm_proc_parse_stat(fm_proc_stat *out, const char *text)
{
    /* The name before the state may hold spaces and brackets. */
    const char *at = strrchr(text, ')');
    if (!at || at[1] != ' ' || !at[2])
        return fm_fail(FM_EINPUT, "a process's stat file has no state");
    char state = at[2];
    uint64_t field[EXIT_SIGNAL + 1] = {0};
    bool is_thread = false;
    int number = STATE;
    for (at += 3; *at == ' ' && number < EXIT_SIGNAL;) {
        number++;
        if (*++at == '-') {
            is_thread = number == EXIT_SIGNAL;
            at++;
        }
        for (; *at >= '0' && *at <= '9'; at++)
            field[number] = field[number] * 10 + (uint64_t)(*at - '0');
    }
    if (number < RESIDENT)
        return fm_fail(FM_EINPUT, "a process's stat file ends at field %d", number);
    bool zombie = state == 'Z' || state == 'X';
    *out = (fm_proc_stat){
        .parent = (int)(field[PARENT] & INT_MAX),
        .threads = (int)(field[THREADS] & INT_MAX),
        .zombie = zombie,
        .exiting = zombie || field[FLAGS] & FLAG_EXITING,
        .forked = field[FLAGS] & FLAG_FORKED_NO_EXEC,
        .is_thread = is_thread,
        .started = field[STARTED],
        .image = field[CODE_START] * 31 + field[STACK_START],
        .faults = field[MINOR_FAULTS] + field[MAJOR_FAULTS],
        .mapped = field[MAPPED],
        .rough_size = field[RESIDENT],
    };
    return 0;
}

int fm_proc_parse_memory(fm_proc_memory *out, const fm_buf *text)
{
    int64_t resident = fm_pseudo_field(text, "VmRSS");
    if (!fm_known(resident))
        return fm_fail(FM_EABSENT, "the process has no address space");
    int64_t high_water = fm_pseudo_field(text, "VmHWM");
    int64_t file = fm_pseudo_field(text, "RssFile"), shmem = fm_pseudo_field(text, "RssShmem");
    file = FM_MIN(FM_MAX(file, 0), resident);
    shmem = FM_MIN(FM_MAX(shmem, 0), resident - file);
    *out = (fm_proc_memory){
        .pages = {resident - file - shmem, file, shmem},
        .resident = resident,
        .high_water = FM_MAX(high_water, resident),
    };
    return 0;
}

int fm_proc_command(fm_buf *out, const fm_roots *roots, int pid)
{
    if (fm_pseudo_read(out, NULL, "%s/%d/cmdline", roots->proc, pid) < 0 || !out->size)
        FM_TRY(fm_pseudo_read(out, NULL, "%s/%d/comm", roots->proc, pid));
    out->size = FM_MIN(out->size, COMMAND_MAX);
    while (out->size && (!out->data[out->size - 1] || out->data[out->size - 1] == '\n'))
        out->size--;
    for (size_t i = 0; i < out->size; i++)
        if (!out->data[i])
            out->data[i] = ' ';
    out->data[out->size] = '\0';
    return 0;
}

int fm_proc_environment(fm_buf *out, const fm_roots *roots, int pid)
{
    return fm_pseudo_read(out, NULL, "%s/%d/environ", roots->proc, pid);
}

const char *fm_proc_variable(const char *name, void *environment)
{
    const fm_buf *all = environment;
    size_t length = strlen(name);
    for (size_t at = 0; at < all->size; at += strlen(all->data + at) + 1)
        if (strncmp(all->data + at, name, length) == 0 && all->data[at + length] == '=')
            return all->data + at + length + 1;
    return NULL;
}

int fm_proc_list(fm_proc_entries *out, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    out->count = 0;
    errno = ENAMETOOLONG;
    DIR *directory = length >= 0 && length < PATH_MAX ? opendir(path) : NULL;
    if (!directory)
        return fm_fail_errno(errno == ENOENT || errno == ESRCH ? FM_EABSENT : FM_EINPUT,
                             "cannot read %s", path);
    int rc = 0;
    for (struct dirent *entry; rc == 0 && (entry = readdir(directory));) {
        int64_t number = fm_text_number(entry->d_name);
        if (fm_known(number) && number <= INT_MAX)
            rc = FM_PUSH(out, (fm_proc_entry){(int)number, entry->d_ino});
    }
    closedir(directory);
    return rc;
}

int fm_proc_descriptors(fm_proc_entries *out, const fm_roots *roots, int pid, const char *part)
{
    FM_TRY(fm_proc_list(out, "%s/%d/fd", roots->proc, pid));
    size_t kept = 0;
    FM_EACH (entry, out) {
        char path[PATH_MAX], target[PATH_MAX];
        FM_TRY(fm_path_format(path, "%s/%d/fd/%d", roots->proc, pid, entry->number));
        ssize_t length = readlink(path, target, sizeof target);
        if (length > 0 && memmem(target, (size_t)length, part, strlen(part)))
            out->items[kept++] = *entry;
    }
    out->count = kept;
    return 0;
}

int64_t fm_proc_cpu_time(int pid)
{
    /* The kernel's id for the process's clock: clock_getcpuclockid() costs a system call more. */
    int64_t time = fm_clock_read((clockid_t)(~(unsigned)pid << 3 | 2));
    return time > 0 ? time : FM_UNKNOWN;
}

bool fm_proc_may_exist(int pid)
{
    clockid_t clock;
    return clock_getcpuclockid(pid, &clock) != ESRCH;
}

bool fm_proc_is_ours(const fm_roots *roots)
{
    char target[16] = "";
    return strcmp(roots->proc, "/proc") == 0 &&
           readlink("/proc/self", target, sizeof target - 1) > 0 &&
           fm_text_number(target) == getpid();
}

bool fm_proc_has_host_pids(const fm_roots *roots)
{
    /* The kernel gives the first namespace a fixed number. */
    char path[PATH_MAX], target[32] = "";
    return fm_path_format(path, "%s/self/ns/pid", roots->proc) == 0 &&
           readlink(path, target, sizeof target - 1) > 0 && strcmp(target, "pid:[4026531836]") == 0;
}
