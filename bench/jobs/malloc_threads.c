/* Threads that each keep a cache of records and replace random ones: little but malloc and free.
 *
 * Usage: malloc_threads REPLACEMENTS_PER_THREAD
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    THREADS = 4,
    RECORDS = 4096,
    MAILBOXES = 64,
    FILLED_MAX = 256
};

static long replacements;
static _Atomic(char *) mailboxes[MAILBOXES];

static uint64_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state >> 32;
}

/* Of 1,000 records, 900 are nodes and strings, 99 are buffers and one is an array. */
static size_t pick_size(uint64_t *state)
{
    uint64_t kind = next_random(state) % 1000, spread = next_random(state);
    if (kind < 900)
        return 16 + spread % 240;
    return kind < 999 ? 256 + spread % 7936 : 65536 + spread % 196608;
}

static void *work(void *seed)
{
    uint64_t state = *(uint64_t *)seed;
    char *records[RECORDS] = {0};
    for (long i = 0; i < replacements; i++) {
        size_t size = pick_size(&state);
        char **record = &records[next_random(&state) % RECORDS];
        /* Some are left for whichever thread comes next to free. */
        free(i % 64 ? *record : atomic_exchange(&mailboxes[i / 64 % MAILBOXES], *record));
        *record = malloc(size);
        if (!*record)
            abort();
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it loses track of a random index */
        memset(*record, 1, size < FILLED_MAX ? size : FILLED_MAX);
    }
    for (int i = 0; i < RECORDS; i++)
        free(records[i]);
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    replacements = strtol(argv[1], NULL, 10);
    pthread_t threads[THREADS];
    uint64_t seeds[THREADS];
    for (int i = 0; i < THREADS; i++) {
        seeds[i] = (uint64_t)i + 1;
        if (pthread_create(&threads[i], NULL, work, &seeds[i]) != 0)
            abort();
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
