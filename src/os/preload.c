#include "os/preload.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/map.h"
#include "base/text.h"
#include "base/units.h"

#define PSEUDO_FILE_LIMIT (64 * FM_MIB)

/* LD_PRELOAD has no way to quote a space or a colon, so such a path gets a link without one. It
 * stays, because the job's daemons may go on starting programs after we have left. */
static int make_preloadable(char *path)
{
    if (!strpbrk(path, " :$"))
        return 0;
    char directory[PATH_MAX], link[PATH_MAX];
    struct stat status;
    FM_TRY(fm_path_format(directory, "/tmp/floodmark-%u-%016llx", (unsigned)geteuid(),
                          (unsigned long long)fm_map_hash(path, strlen(path), 0)));
    FM_TRY(fm_path_format(link, "%s/" FM_PROBE_FILE, directory));
    if ((mkdir(directory, 0755) < 0 && errno != EEXIST) || lstat(directory, &status) < 0)
        return fm_fail_errno(FM_EABSENT, "cannot create %s", directory);
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 022))
        return fm_fail(FM_EABSENT, "%s is not this user's alone", directory);
    if (symlink(path, link) < 0 && errno != EEXIST)
        return fm_fail_errno(FM_EABSENT, "cannot create %s", link);
    return fm_path_format(path, "%s", link);
}

static bool found_near(char *out, const char *file)
{
    /* Beside the library; from the command, or the Python extension in pip's --target; from the
     * extension in site-packages, or in a checkout. */
    static const char *const places[] = {"floodmark", "../" FM_LIBDIR "/floodmark",
                                         "../../../../" FM_LIBDIR "/floodmark", "."};
    char base[PATH_MAX], candidate[PATH_MAX];
    if (!realpath(file, base))
        return false;
    int length = (int)(fm_text_basename(base) - base);
    for (size_t i = 0; i < FM_COUNT(places); i++)
        if (fm_path_format(candidate, "%.*s%s/" FM_PROBE_FILE, length, base, places[i]) == 0 &&
            realpath(candidate, out) && access(out, R_OK) == 0)
            return true;
    return false;
}

int fm_preload_locate(char *out)
{
    static const char anchor;
    Dl_info self;
    if (found_near(out, "/proc/self/exe") ||
        (dladdr(&anchor, &self) && strchr(self.dli_fname, '/') && found_near(out, self.dli_fname)))
        return make_preloadable(out);
    return fm_fail(FM_EABSENT, FM_PROBE_FILE " is missing from this installation");
}

int fm_environment_copy(fm_names *out)
{
    for (char **entry = environ; entry && *entry; entry++) {
        FM_TRY(FM_RESERVE(out, out->count + 2));
        out->items[out->count] = strdup(*entry);
        if (!out->items[out->count++])
            return fm_fail_memory();
    }
    return FM_RESERVE(out, out->count + 1);
}

static const char *value_in(const char *entry, const char *name)
{
    size_t length = strlen(name);
    return strncmp(entry, name, length) == 0 && entry[length] == '=' ? entry + length + 1 : NULL;
}

int fm_environment_set(fm_names *environment, const char *name, const char *value)
{
    FM_TRY(FM_RESERVE(environment, environment->count + 2));
    size_t kept = 0;
    FM_EACH (entry, environment) {
        char *text = *entry;
        *entry = NULL;
        if (value_in(text, name))
            free(text);
        else
            environment->items[kept++] = text;
    }
    environment->count = kept;
    char *added;
    if (asprintf(&added, "%s=%s", name, value) < 0)
        return fm_fail_memory();
    environment->items[environment->count++] = added;
    return 0;
}

int fm_preload_insert(fm_names *environment, const char *probe)
{
    fm_buf list = {0};
    fm_buf_text(&list, probe);
    const char *inherited = getenv("LD_PRELOAD");
    char *others = strdup(inherited ? inherited : "");
    list.failed |= !others;
    for (char *rest = others, *item; (item = strsep(&rest, " :"));)
        if (item[0] && !strstr(item, FM_PROBE_FILE))
            fm_buf_printf(&list, ":%s", item);
    free(others);
    int rc =
        list.failed ? fm_fail_memory() : fm_environment_set(environment, "LD_PRELOAD", list.data);
    fm_buf_free(&list);
    return rc;
}

static int read_process_file(fm_buf *out, int pid, const char *name)
{
    char path[PATH_MAX];
    FM_TRY(fm_path_format(path, "/proc/%d/%s", pid, name));
    return fm_file_read(out, path, PSEUDO_FILE_LIMIT);
}

/* Sets `range` to the addresses of the process's ledger. */
static fm_preload_state find_ledger(unsigned long range[2], int pid)
{
    fm_buf maps = {0};
    fm_preload_state state = FM_PRELOAD_UNKNOWN;
    if (read_process_file(&maps, pid, "maps") == 0 && maps.size) {
        const char *line = strstr(maps.data, "/memfd:floodmark");
        /* Mappings that end early are those of a process that is dying. */
        if (line)
            state = FM_PRELOAD_PRESENT;
        else if (strstr(maps.data, "[stack]"))
            state = strstr(maps.data, FM_PROBE_FILE) ? FM_PRELOAD_IDLE : FM_PRELOAD_ABSENT;
        while (line && line > maps.data && line[-1] != '\n')
            line--;
        char *dash;
        range[0] = line ? strtoul(line, &dash, 16) : 0;
        range[1] = line ? strtoul(dash + 1, NULL, 16) : 0;
    }
    fm_buf_free(&maps);
    return state;
}

fm_preload_state fm_preload_search(int pid)
{
    unsigned long range[2];
    return find_ledger(range, pid);
}

int fm_preload_claim_ledger(int *fd, int pid)
{
    unsigned long range[2];
    char path[PATH_MAX];
    if (find_ledger(range, pid) != FM_PRELOAD_PRESENT)
        return fm_fail(FM_EABSENT, "process %d has no ledger", pid);
    FM_TRY(fm_path_format(path, "/proc/%d/map_files/%lx-%lx", pid, range[0], range[1]));
    *fd = open(path, O_RDWR | O_CLOEXEC);
    if (*fd >= 0 && flock(*fd, LOCK_EX | LOCK_NB) == 0)
        return 0;
    fm_file_close(fd);
    if (errno == EWOULDBLOCK)
        return fm_fail(FM_ESYSTEM, "another `floodmark attach` is reading them");
    return fm_fail_errno(FM_ESYSTEM, "cannot open the probe's ledger");
}

int fm_process_environment(fm_buf *out, int pid)
{
    return read_process_file(out, pid, "environ");
}

const char *fm_environment_find(const fm_buf *environment, const char *name)
{
    const char *value = NULL, *all = environment->data;
    for (size_t at = 0; at < environment->size && !value; at += strlen(all + at) + 1)
        value = value_in(all + at, name);
    return value;
}

bool fm_process_sees_socket(int pid, const char *name)
{
    fm_buf sockets = {0};
    bool seen = name[0] && read_process_file(&sockets, pid, "net/unix") == 0 &&
                strstr(fm_buf_string(&sockets), name);
    fm_buf_free(&sockets);
    return seen;
}
