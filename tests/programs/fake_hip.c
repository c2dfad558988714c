/* The one call of AMD's runtime that the probe makes. */
#include <stdio.h>

int hipDeviceGetPCIBusId(char *out, int size, int device)
{
    snprintf(out, (size_t)size, "0000:C%d:00.0", device);
    return 0;
}
