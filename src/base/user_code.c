#include "base/user_code.h"

#include "base/text.h"
#include "base/units.h"

/* ".../lib/python3.12/...", "/usr/lib64/python3.13t/..." or ".../lib/python312.zip/...". */
static bool in_standard_library(const char *file)
{
    static const char *const marks[] = {"/lib/python3", "/lib64/python3"};
    for (size_t i = 0; i < FM_COUNT(marks); i++) {
        const char *rest = strstr(file, marks[i]);
        if (!rest)
            continue;
        rest += strlen(marks[i]);
        rest += strspn(rest, "0123456789.td");
        if (*rest == '/' || fm_text_starts(rest, "zip/"))
            return true;
    }
    return false;
}

/* In a log from Windows: "...\Python312\Lib\...", or the same below one of conda's prefixes. */
static bool in_windows_library(const char *file)
{
    const char *end = strcasestr(file, "\\lib\\"), *home = end;
    if (!end)
        return false;
    while (home > file && home[-1] != '\\')
        home--;
    static const char *const homes[] = {"python3",   "cpython-3", "anaconda",
                                        "miniconda", "miniforge", "PythonSoftwareFoundation"};
    for (size_t i = 0; i < FM_COUNT(homes); i++)
        if (strncasecmp(home, homes[i], strlen(homes[i])) == 0)
            return true;
    return home - file >= 6 && fm_text_starts(home - 6, "\\envs\\");
}

/* What torch.compile writes, wherever its cache is: ".../ab/cab" and 49 more digits of a hash. */
static bool is_compiled_graph(const char *file)
{
    const size_t key = 52, length = strlen(file), tail = strlen("/ab/") + key + strlen(".py");
    if (length < tail)
        return false;
    const char *folder = file + length - tail, *name = folder + strlen("/ab/");
    return folder[0] == '/' && folder[3] == '/' && memcmp(folder + 1, name + 1, 2) == 0 &&
           strspn(name, "abcdefghijklmnopqrstuvwxyz234567") == key &&
           strcmp(name + key, ".py") == 0;
}

bool fm_is_user_code(const char *file)
{
    static const char *const installed[] = {
        "/site-packages/", "/dist-packages/", "\\site-packages\\",
        ".egg/",           "/torchinductor_", "/__autograph_generated_file",
    };
    /* Code with no file is generated, unless it was typed: -c, a pipe, a prompt or a notebook. */
    static const char *const typed[] = {"<string>", "<stdin", "<python-input-", "<ipython-input-"};

    if (file[0] == '<') {
        for (size_t i = 0; i < FM_COUNT(typed); i++)
            if (fm_text_starts(file, typed[i]))
                return true;
        return false;
    }
    for (size_t i = 0; i < FM_COUNT(installed); i++)
        if (strstr(file, installed[i]))
            return false;
    return !in_standard_library(file) && !in_windows_library(file) && !is_compiled_graph(file);
}

bool fm_is_notebook_cell(const char *file)
{
    const char *kernel = strstr(file, "/ipykernel_");
    if (!kernel)
        return fm_text_starts(file, "<ipython-input-");
    kernel += strlen("/ipykernel_");
    size_t pid = strspn(kernel, "0123456789");
    return pid && kernel[pid] == '/';
}
