/* allocations SCENARIO: allocates known amounts, which tests/test_probe_native.py expects. */
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "check.h"

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): the leaks are what is measured */

static volatile size_t too_much = (size_t)1 << 50;

/* Nine blocks of 1, 2, 4, ... MiB, so that the total says which call went wrong. */
static void allocate_family(void **blocks)
{
    errno = EDOM;
    blocks[0] = malloc(MIB);
    blocks[1] = calloc(2, MIB);
    blocks[2] = realloc(malloc(MIB), 4 * MIB);
    blocks[3] = reallocarray(NULL, 8, MIB);
    CHECK(posix_memalign(&blocks[4], 4096, 16 * MIB) == 0 && (uintptr_t)blocks[4] % 4096 == 0);
    blocks[5] = aligned_alloc(64, 32 * MIB);
    blocks[6] = memalign(64, 64 * MIB);
    blocks[7] = valloc(128 * MIB);
    blocks[8] = realloc(malloc(100), 256 * MIB);
    CHECK(errno == EDOM || getenv("OTHER_ALLOCATOR"));
}

static void family(void)
{
    void *blocks[9];
    allocate_family(blocks);
    for (int i = 0; i < 9; i++)
        free(blocks[i]);
    allocate_family(blocks);
}

static void refusals(void)
{
    void *kept = malloc(3 * MIB), *unused;
    CHECK(posix_memalign(&unused, 3, MIB) == EINVAL); /* these two are no refusals */
    CHECK(!realloc(malloc(MIB), 0));                  /* NOLINT(*.UnixAPI) */
    CHECK(!malloc(too_much) && errno == ENOMEM);
    CHECK(!calloc(too_much, too_much) && errno == ENOMEM);
    CHECK(!aligned_alloc(64, too_much));
    CHECK(posix_memalign(&unused, 64, too_much) == ENOMEM);
    CHECK(!realloc(kept, too_much + 5) && errno == ENOMEM);
    CHECK(malloc(MIB));
}

/* Runs out of address space in blocks that would take the tail call. */
static void exhaustion(void)
{
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){256 * MIB, 256 * MIB}) == 0);
    static char text[1000];
    memset(text, 'x', sizeof text - 1);
    while (strdup(text))
        continue;
}

static void *keep_small_blocks(void *size)
{
    for (size_t kept = 0; kept < 64 * MIB; kept += (size_t)size) {
        free(malloc(3000));
        CHECK(malloc((size_t)size));
    }
    return NULL;
}

/* Keeps 256 MiB, and frees far more. */
static void small(void)
{
    const size_t sizes[] = {256, 4096, 32768, 65535};
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        CHECK(pthread_create(&threads[i], NULL, keep_small_blocks, (void *)sizes[i]) == 0);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

/* Trades blocks with the other threads, so that most are freed by one that did not make them. */
static void *trade(void *stall)
{
    for (int i = 0; i < 300; i++)
        free(__atomic_exchange_n((void **)stall, malloc(MIB / 8), __ATOMIC_ACQ_REL));
    return NULL;
}

/* Keeps one block of 128 KiB. */
static void threads(void)
{
    static void *stall;
    pthread_t all[256];
    for (int i = 0; i < 256; i++)
        CHECK(pthread_create(&all[i], NULL, trade, &stall) == 0);
    for (int i = 0; i < 256; i++)
        pthread_join(all[i], NULL);
}

static char *map(void *where, size_t mebibytes, int protection)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (where ? MAP_FIXED : 0);
    char *start = mmap(where, mebibytes * MIB, protection, flags, -1, 0);
    CHECK(start != MAP_FAILED);
    return start;
}

/* Peaks at 100 MiB and keeps 71. */
static void mappings(void)
{
    const int writable = PROT_READ | PROT_WRITE;
    char *reserved = map(NULL, 1024, PROT_NONE);
    char *block = map(reserved, 100, writable);
    CHECK(munmap(block, 10 * MIB) == 0);            /* the head: 90 */
    CHECK(munmap(block + 90 * MIB, 20 * MIB) == 0); /* the tail and beyond: 80 */
    CHECK(munmap(block + 40 * MIB, 10 * MIB) == 0); /* the middle: 70 */
    map(block + 35 * MIB, 20, PROT_NONE);           /* across the hole: 60 */
    map(block + 10 * MIB, 5, writable);             /* over itself: 60 */
    CHECK(munmap(block + 11 * MIB + 1, MIB) < 0 && errno == EINVAL);

    char *grown = mremap(map(NULL, 2, writable), 2 * MIB, 16 * MIB, MREMAP_MAYMOVE);
    CHECK(mremap(grown, 16 * MIB, 11 * MIB, 0) == grown);
    CHECK(mremap(grown, 11 * MIB, too_much, MREMAP_MAYMOVE) == MAP_FAILED);
    CHECK(mmap(NULL, 8 * MIB, PROT_READ, MAP_PRIVATE, memfd_create("file", 0), 0) != MAP_FAILED);
}

/* NOLINTEND(clang-analyzer-unix.Malloc) */

int main(int count, char **arguments)
{
    (void)count;
    static const scenario all[] = {{"family", family},
                                   {"refusals", refusals},
                                   {"exhaustion", exhaustion},
                                   {"small", small},
                                   {"threads", threads},
                                   {"mappings", mappings},
                                   {0}};
    return run_scenario(all, arguments);
}
