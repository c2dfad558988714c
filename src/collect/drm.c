#include "collect/drm.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "os/file.h"

static int compare_cards(const void *a, const void *b)
{
    return strcmp(((const fm_drm_card *)a)->pci, ((const fm_drm_card *)b)->pci);
}

int64_t fm_drm_read(fm_buf *out, const fm_roots *roots, const fm_drm_card *card, const char *name)
{
    fm_pseudo_read(out, NULL, "%s/class/drm/card%d/device/%s", roots->sys, card->number, name);
    return fm_pseudo_number(fm_buf_string(out));
}

int fm_drm_find_cards(fm_drm_cards *out, fm_buf *scratch, const fm_roots *roots, const char *driver)
{
    char path[PATH_MAX], text[32];
    fm_names names = {0};
    FM_TRY(fm_path_format(path, "%s/class/drm", roots->sys));
    int rc = fm_directory_list(&names, path) == FM_ENOMEM ? FM_ENOMEM : 0;
    FM_EACH (name, &names) {
        /* Connectors are named card0-DP-1. */
        int64_t number = fm_text_starts(*name, "card") ? fm_text_number(*name + 4) : FM_UNKNOWN;
        if (rc < 0 || !fm_known(number) || number > INT_MAX)
            continue;
        fm_drm_card card = {.number = (int)number};
        fm_drm_read(scratch, roots, &card, "uevent");
        fm_pseudo_text(text, sizeof text, scratch, "PCI_SLOT_NAME");
        fm_gpu_format_pci(card.pci, text);
        fm_pseudo_text(text, sizeof text, scratch, "DRIVER");
        if (card.pci[0] && strcmp(text, driver) == 0)
            rc = FM_PUSH(out, card);
    }
    fm_names_free(&names);
    FM_SORT(out, compare_cards);
    return rc;
}

/* Sums one family of keys, such as drm-resident-REGION, over the regions. */
static void sum_regions(fm_drm_client *out, const char *text, const char *family)
{
    for (const char *at = text; (at = strstr(at, family));) {
        at += strlen(family);
        const char *value = at + strcspn(at, ":\n");
        int64_t *sum = NULL;
        if (fm_text_starts(at, "local") || fm_text_starts(at, "vram"))
            sum = &out->local;
        else if (fm_text_starts(at, "system") || fm_text_starts(at, "gtt"))
            sum = &out->system;
        if (sum)
            *sum = fm_add_known(*sum, fm_pseudo_number(value + strspn(value, ": \t")));
    }
}

int fm_drm_parse_client(fm_drm_client *out, const fm_buf *text)
{
    /* The families overlap, so the first that is present is the one. */
    static const char *const families[] = {"\ndrm-resident-", "\ndrm-total-", "\ndrm-memory-"};
    char address[32];
    *out = (fm_drm_client){
        .id = fm_pseudo_field(text, "drm-client-id"),
        .local = FM_UNKNOWN,
        .system = FM_UNKNOWN,
    };
    fm_pseudo_text(address, sizeof address, text, "drm-pdev");
    fm_gpu_format_pci(out->pci, address);
    if (!out->pci[0] || !fm_known(out->id))
        return fm_fail(FM_EABSENT, "the descriptor is no DRM client");
    for (size_t i = 0; i < FM_COUNT(families) && !fm_known(FM_MAX(out->local, out->system)); i++)
        sum_regions(out, fm_buf_string(text), families[i]);
    return 0;
}
