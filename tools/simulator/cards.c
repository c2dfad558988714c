/* The shared state is a set of record locks on one empty file: a process that holds N MiB of a
 * device holds a lock N + 1 bytes long. The kernel then does the bookkeeping. It drops the locks at
 * exit, SIGKILL and exec, gives a forked child none, names each owner in the asker's PID namespace,
 * and leaves nothing to clean up.
 *
 * An offset is, from the top: simulation (26 bits), card (4), instance (3), slot (8), MiB (22).
 * Slot 0 of each device is the mutex for growing. */
#include "cards.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>

#define SLOT_SPAN ((int64_t)1 << 22)

/* Never closed: closing any descriptor of the file drops all of the process's locks on it. */
static int lock_fd = -1;

static void open_lock_file(void)
{
    const sim_config *config = sim_config_get();
    char path[PATH_MAX + sizeof SIM_LOCK_FILE];
    if (config && snprintf(path, sizeof path, "%s/" SIM_LOCK_FILE, config->home) > 0)
        lock_fd = open(path, O_RDWR | O_CLOEXEC);
}

bool sim_cards_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_lock_file);
    return lock_fd >= 0;
}

void sim_device_uuid(unsigned char out[16], sim_device device)
{
    /* Every byte differs from its neighbours, so a reader that reorders them is caught. */
    out[0] = (unsigned char)(0xa0 + device.card);
    out[1] = (unsigned char)(device.instance + 1);
    for (int i = 2; i < 16; i++)
        out[i] = (unsigned char)(0x11 * i);
}

void sim_device_uuid_text(char out[SIM_UUID_TEXT], sim_device device)
{
    unsigned char uuid[16];
    sim_device_uuid(uuid, device);
    out += sprintf(out, "%s", device.instance == SIM_WHOLE_CARD ? "GPU-" : "MIG-");
    for (int i = 0; i < 16; i++)
        out += sprintf(out, "%s%02x", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", uuid[i]);
}

uint64_t sim_device_capacity(sim_device device)
{
    const sim_config *config = sim_config_get();
    uint64_t shares = device.instance == SIM_WHOLE_CARD ? 1 : (uint64_t)config->mig;
    return (config->memory - config->reserved) / SIM_MIB / shares * SIM_MIB;
}

static int64_t slot_offset(sim_device device, int slot)
{
    int64_t card = (int64_t)sim_config_get()->id * SIM_MAX_CARDS + device.card;
    int64_t instance = card * (SIM_MAX_MIG + 1) + device.instance + 1;
    return (instance * (SIM_SLOTS + 1) + slot) * SLOT_SPAN;
}

static bool set_lock(int command, short type, int64_t start, int64_t length)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
    while (fcntl(lock_fd, command, &lock) != 0)
        if (errno != EINTR)
            return false;
    return true;
}

/* Finds any one lock in slots `first` to `last`. The OFD form of the query
 * also sees this process's own locks. */
static bool find_lock(struct flock *out, sim_device device, int first, int last)
{
    *out = (struct flock){
        .l_type = F_WRLCK,
        .l_whence = SEEK_SET,
        .l_start = slot_offset(device, first),
        .l_len = (last - first + 1) * SLOT_SPAN,
    };
    return fcntl(lock_fd, F_OFD_GETLK, out) == 0 && out->l_type != F_UNLCK;
}

int sim_device_holders(sim_holder out[SIM_MAX_HOLDERS], sim_device device)
{
    const sim_config *config = sim_config_get();
    int count = 0;
    for (int i = 0; i < config->foreign_count; i++) {
        const sim_foreign *foreign = &config->foreign[i];
        if (foreign->card == device.card && device.instance <= 0)
            out[count++] = (sim_holder){foreign->pid, foreign->bytes, true};
    }
    struct flock lock;
    for (int slot = 1; slot <= SIM_SLOTS && find_lock(&lock, device, slot, SIM_SLOTS); slot++)
        if (find_lock(&lock, device, slot, slot))
            out[count++] = (sim_holder){lock.l_pid, (uint64_t)(lock.l_len - 1) * SIM_MIB, false};
    return count;
}

uint64_t sim_device_used(sim_device device)
{
    sim_holder holders[SIM_MAX_HOLDERS];
    uint64_t used = 0;
    for (int i = sim_device_holders(holders, device); i-- > 0;)
        used += holders[i].bytes;
    return used;
}

static int64_t whole_mib(uint64_t bytes)
{
    return (int64_t)((bytes + SIM_MIB - 1) / SIM_MIB);
}

static bool grow(sim_claim *claim, sim_device device, int64_t mib)
{
    uint64_t more = (uint64_t)(mib - whole_mib(claim->bytes)) * SIM_MIB;
    if (sim_device_used(device) + more > sim_device_capacity(device))
        return false;
    if (claim->slot)
        return set_lock(F_SETLK, F_WRLCK, claim->slot, mib + 1);
    for (int slot = 1; slot <= SIM_SLOTS; slot++)
        if (set_lock(F_SETLK, F_WRLCK, slot_offset(device, slot), mib + 1)) {
            claim->slot = slot_offset(device, slot);
            return true;
        }
    return false;
}

bool sim_claim_resize(sim_claim *claim, sim_device device, uint64_t bytes)
{
    if (bytes > sim_device_capacity(device))
        return false;
    int64_t held = whole_mib(claim->bytes), wanted = whole_mib(bytes);
    bool done = true;
    if (wanted < held) {
        done = set_lock(F_SETLK, F_UNLCK, claim->slot + wanted + 1, held - wanted);
    } else if (wanted > held || !claim->slot) {
        int64_t mutex = slot_offset(device, 0);
        done = set_lock(F_SETLKW, F_WRLCK, mutex, 1) && grow(claim, device, wanted);
        set_lock(F_SETLK, F_UNLCK, mutex, 1);
    }
    if (done)
        claim->bytes = bytes;
    return done;
}
