/* The simulated cards: their identities, and who holds how much of each across processes. */
#ifndef GPUSIM_CARDS_H
#define GPUSIM_CARDS_H

#include "config.h"

/* Named as the real driver's control node, which marks the processes that use it. */
#define SIM_LOCK_FILE "nvidiactl"
#define SIM_CARD_NAME "Simulated GPU"

enum {
    SIM_WHOLE_CARD = -1,
    SIM_SLOTS = 255, /* processes on one device */
    SIM_MAX_HOLDERS = SIM_SLOTS + SIM_MAX_RULES,
    SIM_UUID_TEXT = 41,
    SIM_FIRST_PCI_BUS = 0x10,
};

/* A card, or one MIG instance of it. */
typedef struct {
    int card;
    int instance;
} sim_device;

typedef struct {
    int pid;
    uint64_t bytes;
    bool foreign;
} sim_holder;

/* This process's share of one device. Zeroed, it holds nothing. */
typedef struct {
    int64_t slot;
    uint64_t bytes;
} sim_claim;

/* Call before the rest. False outside a simulation. */
bool sim_cards_open(void);

void sim_device_uuid(unsigned char out[16], sim_device device);
void sim_device_uuid_text(char out[SIM_UUID_TEXT], sim_device device);

/* The bytes that processes can have: the driver's reserve is not among them. */
uint64_t sim_device_capacity(sim_device device);
uint64_t sim_device_used(sim_device device);
int sim_device_holders(sim_holder out[SIM_MAX_HOLDERS], sim_device device);

/* Sets what this process holds. False, with nothing changed, if the device has no room. The
 * caller keeps its own threads apart. */
bool sim_claim_resize(sim_claim *claim, sim_device device, uint64_t bytes);

#endif
