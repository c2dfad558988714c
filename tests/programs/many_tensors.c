/* many_tensors COUNT: reports that many GPU blocks of 512 bytes, as PyTorch would, and keeps them.
 * Without a probe it does nothing. */
#include <dlfcn.h>

#include "check.h"
#include "probe/c10.h"

int main(int count, char **arguments)
{
    fm_c10_usage_hook *report = dlsym(RTLD_DEFAULT, FM_C10_USAGE);
    CHECK(count == 2);
    int64_t total = 512 * strtoll(arguments[1], NULL, 10);
    for (int64_t held = 512; report && held <= total; held += 512)
        report((void *)held, 512, held, total, (fm_c10_device){.type = 1});
    return 0;
}
