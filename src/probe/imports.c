#include "probe/imports.h"

#include <dlfcn.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/units.h"
#include "probe/library.h"

/* The relocations that fill an entry of the global offset table with a function's address. */
static bool fills_slot(const ElfW(Rela) * entry)
{
    uint64_t type = ELF64_R_TYPE(entry->r_info);
#if defined(__x86_64__)
    return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT;
#elif defined(__aarch64__)
    return (type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT) && !entry->r_addend;
#else
    (void)type;
    return false;
#endif
}

typedef struct search {
    const char *prefix;
    char path[PATH_MAX];
} search;

static int match_name(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    search *asked = context;
    size_t length = strlen(info->dlpi_name);
    if (length >= sizeof asked->path || !fm_library_named(info->dlpi_name, asked->prefix))
        return 0;
    memcpy(asked->path, info->dlpi_name, length + 1);
    return 1;
}

const struct link_map *fm_imports_library(const char *prefix)
{
    search asked = {.prefix = prefix};
    struct link_map *map = NULL;
    void *handle =
        dl_iterate_phdr(match_name, &asked) ? dlopen(asked.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    return handle && dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 ? map : NULL;
}

static size_t dynamic_value(const struct link_map *library, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = library->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* A library has at most one entry for calls and one for the function's address. */
typedef struct slots {
    void **items[2];
    size_t count;
} slots;

static slots find_slots(const struct link_map *library, const char *symbol)
{
    static const ElfW(Sxword) tables[][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    const ElfW(Sym) *symbols = fm_library_table(library, DT_SYMTAB);
    const char *strings = fm_library_table(library, DT_STRTAB);
    slots found = {0};
    for (size_t t = 0; t < FM_COUNT(tables) && symbols && strings; t++) {
        const ElfW(Rela) *entries = fm_library_table(library, tables[t][0]);
        if (!entries || (tables[t][0] == DT_JMPREL && dynamic_value(library, DT_PLTREL) != DT_RELA))
            continue;
        size_t count = dynamic_value(library, tables[t][1]) / sizeof *entries;
        for (size_t i = 0; i < count && found.count < FM_COUNT(found.items); i++)
            if (fills_slot(&entries[i]) &&
                strcmp(strings + symbols[ELF64_R_SYM(entries[i].r_info)].st_name, symbol) == 0)
                found.items[found.count++] = (void **)(library->l_addr + entries[i].r_offset);
    }
    return found;
}

void *fm_imports_target(const struct link_map *library, const char *symbol)
{
    slots found = find_slots(library, symbol);
    void *target = found.count ? __atomic_load_n(found.items[0], __ATOMIC_RELAXED) : NULL;
    fm_library owner;
    if (!target || !fm_library_at(&owner, (uintptr_t)target) || owner.path != library->l_name)
        return target;
    /* Not bound yet. Calling the library's stub would bind it, and so undo a redirection. */
    target = dlsym(RTLD_DEFAULT, symbol);
    dlerror();
    return target ? target : fm_library_function(symbol, NULL, FM_SEARCH_ALL);
}

typedef struct page {
    uintptr_t start, size;
    bool sealed;
} page;

/* The loader rounds both ends of a RELRO segment down to a page. */
static int match_seal(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    page *asked = context;
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        uintptr_t start = info->dlpi_addr + segment->p_vaddr, mask = ~(asked->size - 1);
        asked->sealed |= segment->p_type == PT_GNU_RELRO && asked->start >= (start & mask) &&
                         asked->start < ((start + segment->p_memsz) & mask);
    }
    return asked->sealed;
}

static bool write_slot(void **slot, void *function)
{
    uintptr_t size = (uintptr_t)sysconf(_SC_PAGESIZE);
    page where = {(uintptr_t)slot & ~(size - 1), size, false};
    dl_iterate_phdr(match_seal, &where);
    if (where.sealed && mprotect((void *)where.start, size, PROT_READ | PROT_WRITE) < 0)
        return false;
    __atomic_store_n(slot, function, __ATOMIC_RELEASE);
    return !where.sealed || mprotect((void *)where.start, size, PROT_READ) == 0;
}

bool fm_imports_redirect(const struct link_map *library, const char *symbol, void *function)
{
    slots found = find_slots(library, symbol);
    for (size_t i = 0; i < found.count; i++)
        if (!write_slot(found.items[i], function))
            return false;
    return true;
}
