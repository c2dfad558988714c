/* For a daemon thread to call without the GIL. */
#include <stdlib.h>

void churn(void)
{
    for (;;)
        free(malloc(70000));
}
