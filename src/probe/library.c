#include "probe/library.h"

#include <dlfcn.h>
#include <link.h>

#include "probe/peek.h"

enum {
    MAX_LIBRARIES = 8192
};

/* The start of glibc's struct dl_find_object, which older headers lack, and room for the rest. */
typedef struct found_object {
    unsigned long long flags;
    uintptr_t start, end;
    const struct link_map *map;
    unsigned long long rest[16];
} found_object;

static int (*find_object)(uintptr_t address, found_object *out);
static bool forked;

void fm_library_init(void)
{
    find_object = fm_library_function("_dl_find_object", NULL, FM_SEARCH_ALL);
}

void fm_library_forked(void)
{
    forked = true;
}

bool fm_library_at_is_fast(void)
{
    return find_object != NULL;
}

/* A library's code lies between its load address and its dynamic section. */
static bool search_list(fm_library *out, uintptr_t address)
{
    struct link_map map = {.l_next = _r_debug.r_map};
    bool found = false;
    for (int i = 0; i < MAX_LIBRARIES && map.l_next; i++) {
        if (!fm_peek(&map, (uintptr_t)map.l_next, sizeof map))
            break;
        fm_library library = {map.l_addr, (uintptr_t)map.l_ld, map.l_name};
        if (library.start < library.end && fm_library_holds(&library, address) &&
            (!found || library.start > out->start)) {
            *out = library;
            found = true;
        }
    }
    return found;
}

bool fm_library_at(fm_library *out, uintptr_t address)
{
    if (!find_object)
        return search_list(out, address);
    found_object found;
    if (find_object(address, &found) != 0)
        return false;
    *out = (fm_library){found.start, found.end, found.map->l_name};
    return true;
}

bool fm_library_named(const char *path, const char *prefix)
{
    const char *slash = strrchr(path, '/');
    return strncmp(slash ? slash + 1 : path, prefix, strlen(prefix)) == 0;
}

const void *fm_library_table(const struct link_map *map, int64_t tag)
{
    for (const ElfW(Dyn) *entry = map->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        /* The loader relocates these in place, unless the section is read-only. */
        uintptr_t address = entry->d_un.d_ptr;
        if (entry->d_tag == tag)
            return (const void *)(address < map->l_addr ? address + map->l_addr : address);
    }
    return NULL;
}

static bool defines(const ElfW(Sym) * symbol, const char *strings, const char *name)
{
    return symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
           strcmp(strings + symbol->st_name, name) == 0;
}

static const ElfW(Sym) * find_symbol(const struct link_map *map, const char *name)
{
    const ElfW(Sym) *symbols = fm_library_table(map, DT_SYMTAB);
    const char *strings = fm_library_table(map, DT_STRTAB);
    const uint32_t *gnu = fm_library_table(map, DT_GNU_HASH);
    if (!symbols || !strings)
        return NULL;
    if (!gnu) {
        const uint32_t *sysv = fm_library_table(map, DT_HASH);
        for (uint32_t i = 0; sysv && i < sysv[1]; i++)
            if (defines(&symbols[i], strings, name))
                return &symbols[i];
        return NULL;
    }
    uint32_t hash = 5381, bucket_count = gnu[0], first_hashed = gnu[1], filter_words = gnu[2];
    for (const char *c = name; *c; c++)
        hash = hash * 33 + (unsigned char)*c;
    const uint32_t *buckets = (const uint32_t *)((const ElfW(Addr) *)(gnu + 4) + filter_words);
    for (uint32_t i = bucket_count ? buckets[hash % bucket_count] : 0; i >= first_hashed && i;
         i++) {
        uint32_t link = buckets[bucket_count + i - first_hashed];
        if ((link | 1) == (hash | 1) && defines(&symbols[i], strings, name))
            return &symbols[i];
        if (link & 1)
            break;
    }
    return NULL;
}

typedef struct query {
    const char *name, *prefix;
    fm_search search;
    void *function;
} query;

static int answer(struct dl_phdr_info *first, size_t size, void *context)
{
    (void)first, (void)size;
    query *asked = context;
    fm_search side = FM_SEARCH_BEFORE_US;
    for (const struct link_map *map = _r_debug.r_map; map && !asked->function; map = map->l_next) {
        if (map->l_ld == _DYNAMIC) {
            side = FM_SEARCH_AFTER_US;
        } else if ((asked->search == FM_SEARCH_ALL || asked->search == side) &&
                   (!asked->prefix || fm_library_named(map->l_name, asked->prefix))) {
            const ElfW(Sym) *symbol = find_symbol(map, asked->name);
            asked->function = symbol ? (void *)(map->l_addr + symbol->st_value) : NULL;
        }
    }
    return 1;
}

void *fm_library_function(const char *name, const char *prefix, fm_search search)
{
    query asked = {name, prefix, search, NULL};
    if (forked)
        answer(NULL, 0, &asked);
    else
        dl_iterate_phdr(answer, &asked); /* only for its lock, which holds the list still */
    return asked.function;
}
