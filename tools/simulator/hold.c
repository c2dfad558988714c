/* gpusim-hold DEVICE SIZE [DEVICE SIZE]...: holds memory until standard input closes. */
#include "config.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

int cudaSetDevice(int ordinal);
int cudaMalloc(void **out, size_t size);
const char *cudaGetErrorString(int code);

static int usage(void)
{
    fputs("usage: gpusim-hold DEVICE SIZE [DEVICE SIZE]...\n", stderr);
    return 2;
}

int main(int argc, char **argv)
{
    if (argc < 3 || argc % 2 == 0)
        return usage();
    uint64_t total = 0;
    for (int i = 1; i < argc; i += 2) {
        int ordinal;
        uint64_t bytes;
        if (!sim_parse_int(&ordinal, argv[i], 0, INT_MAX) || !sim_parse_size(&bytes, argv[i + 1]))
            return usage();
        void *memory;
        int code = cudaSetDevice(ordinal);
        if (!code)
            code = cudaMalloc(&memory, bytes);
        if (code) {
            fprintf(stderr, "gpusim-hold: %s on device %d: %s\n", argv[i + 1], ordinal,
                    cudaGetErrorString(code));
            return 1;
        }
        total += bytes;
    }
    printf("%d holds %" PRIu64 " bytes\n", (int)getpid(), total);
    fflush(stdout);

    char ignored[256];
    while (read(STDIN_FILENO, ignored, sizeof ignored) > 0)
        continue;
    return 0;
}
