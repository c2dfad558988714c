/* The kernel's graphics subsystem: its cards in sysfs, and its clients in fdinfo. */
#pragma once

#include "collect/gpu.h"

typedef struct fm_drm_card {
    int number; /* N in /sys/class/drm/cardN */
    char pci[16];
    size_t device; /* for the caller */
} fm_drm_card;
typedef FM_VEC(fm_drm_card) fm_drm_cards;

/* Adds the PCI cards that `driver` runs, and sorts them all by address. */
int fm_drm_find_cards(fm_drm_cards *out, fm_buf *scratch, const fm_roots *roots,
                      const char *driver);

/* Reads a file in the card's device directory into `out`, and returns it as a size. */
int64_t fm_drm_read(fm_buf *out, const fm_roots *roots, const fm_drm_card *card, const char *name);

typedef struct fm_drm_client {
    char pci[16];
    int64_t id;
    int64_t local, system; /* resident bytes on the card and in the host's memory, or FM_UNKNOWN */
} fm_drm_client;

/* FM_EABSENT if the text of /proc/PID/fdinfo/FD is not a client's. */
int fm_drm_parse_client(fm_drm_client *out, const fm_buf *text);
