#include "collect/cgroup.h"

#include <string.h>

#include "base/map.h"
#include "base/text.h"
#include "base/units.h"
#include "os/file.h"

static const struct dialect {
    const char *type, *limit, *used, *events, *droppable[3];
} dialects[] = {
    [1] = {"cgroup",
           "memory.limit_in_bytes",
           "memory.usage_in_bytes",
           "memory.oom_control",
           {"total_inactive_file", "total_active_file"}},
    [2] = {"cgroup2",
           "memory.max",
           "memory.current",
           "memory.events",
           {"inactive_file", "active_file", "slab_reclaimable"}},
};

static bool lists_memory(char *list)
{
    for (char *item; (item = strsep(&list, ","));)
        if (strcmp(item, "memory") == 0)
            return true;
    return false;
}

/* Returns the version. Where both are mounted, the controller is v1's if v1 names it. */
static int parse_membership(char *path, char *text)
{
    int version = 0;
    for (char *line; version != 1 && (line = strsep(&text, "\n"));) {
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        if (!line)
            continue;
        int kind = *controllers ? 1 : 2;
        if ((kind == 2 || lists_memory(controllers)) && fm_path_format(path, "%s", line) == 0)
            version = kind;
    }
    return version;
}

/* mountinfo writes a space, tab, line end or backslash as a backslash and three octal digits. */
static void unescape(char *text)
{
    char *out = text;
    for (; *text; text++) {
        if (*text == '\\' && strspn(text + 1, "01234567") >= 3) {
            *out++ = (char)((text[1] - '0') << 6 | (text[2] - '0') << 3 | (text[3] - '0'));
            text += 3;
        } else {
            *out++ = *text;
        }
    }
    *out = '\0';
}

/* The rest of `path` below `directory`, "" or from a slash on; or NULL if it is elsewhere. */
static const char *below(const char *path, const char *directory)
{
    size_t length = strcmp(directory, "/") == 0 ? 0 : strlen(directory);
    if (strncmp(path, directory, length) != 0 || (path[length] && path[length] != '/'))
        return NULL;
    return strcmp(path + length, "/") == 0 ? "" : path + length;
}

/* Takes the root and the mount point from a line that mounts this version's memory controller. */
static bool parse_mount(char **root, char **point, char *line, int version)
{
    char *after = strstr(line, " - ");
    if (!after)
        return false;
    *after = '\0';
    after += 3;
    const char *type = strsep(&after, " ");
    strsep(&after, " ");
    if (strcmp(type, dialects[version].type) != 0 || (version == 1 && !lists_memory(after)))
        return false;
    for (int skipped = 0; skipped < 4; skipped++)
        *root = strsep(&line, " ");
    *point = strsep(&line, " ");
    if (!*root || !*point)
        return false;
    unescape(*root);
    unescape(*point);
    return true;
}

static void locate(fm_cgroup *cgroup, char *mounts, const fm_roots *roots, const char *path,
                   int version)
{
    char chosen[PATH_MAX] = "";
    size_t depth = 0;
    for (char *line, *root, *point; (line = strsep(&mounts, "\n"));) {
        if (!parse_mount(&root, &point, line, version))
            continue;
        if (strcmp(point, chosen) == 0) /* this mount hides the one before */
            cgroup->version = 0;
        /* ".." marks a cgroup outside our namespace. Of the rest, see the most ancestors. */
        const char *rest = below(path, root), *in_sys = below(point, "/sys");
        if (!rest || below(rest, "/..") || (cgroup->version && strlen(rest) < depth))
            continue;
        bool fits = fm_path_format(cgroup->path, "%s%s%s", in_sys ? roots->sys : "",
                                   in_sys ? in_sys : point, rest) == 0 &&
                    fm_path_format(chosen, "%s", point) == 0;
        depth = strlen(rest);
        cgroup->version = fits ? version : 0;
        cgroup->top = (int)(strlen(cgroup->path) - depth);
    }
}

bool fm_cgroup_follow(fm_cgroup *cgroup, fm_buf *scratch, const fm_roots *roots, int pid)
{
    char path[PATH_MAX], mounts[PATH_MAX];
    int rc = pid ? fm_pseudo_read(scratch, NULL, "%s/%d/cgroup", roots->proc, pid)
                 : fm_pseudo_read(scratch, NULL, "%s/self/cgroup", roots->proc);
    int version = rc < 0 ? 0 : parse_membership(path, scratch->data);
    if (!version || fm_text_ends(path, " (deleted)"))
        return false;
    uint64_t membership = fm_map_hash(path, strlen(path), (uint64_t)version);
    if (membership == cgroup->membership ||
        fm_path_format(mounts, "%s/self/mountinfo", roots->proc) < 0)
        return false;
    fm_buf text = {0};
    rc = fm_file_read(&text, mounts, 64 * FM_MIB);
    if (rc == 0) {
        *cgroup = (fm_cgroup){.membership = membership};
        locate(cgroup, text.data, roots, path, version);
    }
    fm_buf_free(&text);
    return rc == 0;
}

/* The level above, or 0. */
static int parent_level(const fm_cgroup *cgroup, int level)
{
    while (--level >= cgroup->top)
        if (cgroup->path[level] == '/')
            return level;
    return 0;
}

static int own_level(const fm_cgroup *cgroup)
{
    return cgroup->version ? (int)strlen(cgroup->path) : 0;
}

static const fm_buf *read_at(fm_buf *out, const fm_cgroup *cgroup, int level, const char *name)
{
    fm_pseudo_read(out, NULL, "%.*s/%s", level, cgroup->path, name);
    return out;
}

int64_t fm_cgroup_limit(int *level, const fm_cgroup *cgroup, fm_buf *scratch)
{
    int64_t least = FM_UNKNOWN;
    *level = 0;
    for (int at = own_level(cgroup); at; at = parent_level(cgroup, at)) {
        /* "max" and v1's 2^63 both read as unknown. Of equal limits the outer fills first. */
        read_at(scratch, cgroup, at, dialects[cgroup->version].limit);
        int64_t limit = fm_pseudo_number(fm_buf_string(scratch));
        if (fm_known(limit) && (!fm_known(least) || limit <= least)) {
            least = limit;
            *level = at;
        }
    }
    if (cgroup->version == 1) {
        /* Only v1 tells of a limit above the mount. The top is then the nearest level to it. */
        read_at(scratch, cgroup, own_level(cgroup), "memory.stat");
        int64_t hidden = fm_pseudo_field(scratch, "hierarchical_memory_limit");
        if (fm_known(hidden) && (!fm_known(least) || hidden < least)) {
            least = hidden;
            *level = cgroup->top;
        }
    }
    return least;
}

int64_t fm_cgroup_used(const fm_cgroup *cgroup, fm_buf *scratch, int level)
{
    if (!cgroup->version)
        return FM_UNKNOWN;
    const struct dialect *dialect = &dialects[cgroup->version];
    int64_t used = fm_pseudo_number(fm_buf_string(read_at(scratch, cgroup, level, dialect->used)));
    int64_t droppable = FM_UNKNOWN;
    read_at(scratch, cgroup, level, "memory.stat");
    for (size_t i = 0; i < FM_COUNT(dialect->droppable) && dialect->droppable[i]; i++)
        droppable = fm_add_known(droppable, fm_pseudo_field(scratch, dialect->droppable[i]));
    return fm_known(used) && fm_known(droppable) ? FM_MAX(used - droppable, 0) : FM_UNKNOWN;
}

int64_t fm_cgroup_oom_kills(const fm_cgroup *cgroup, fm_buf *scratch)
{
    /* A v2 cgroup without the controller is charged to the nearest ancestor that has it. */
    for (int at = own_level(cgroup); at; at = parent_level(cgroup, at)) {
        int rc = fm_pseudo_read(scratch, NULL, "%.*s/%s", at, cgroup->path,
                                dialects[cgroup->version].events);
        if (rc != FM_EABSENT)
            return fm_pseudo_field(scratch, "oom_kill");
        /* Without even this file the cgroup was removed, and its parent's count is not ours. */
        if (cgroup->version == 1 ||
            fm_pseudo_read(scratch, NULL, "%.*s/cgroup.controllers", at, cgroup->path) < 0)
            break;
    }
    return FM_UNKNOWN;
}
