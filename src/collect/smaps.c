#include "collect/smaps.h"

#include "base/units.h"

int fm_smaps_read(fm_smaps *out, fm_buf *scratch, const fm_roots *roots, int pid)
{
    FM_TRY(fm_pseudo_read(scratch, NULL, "%s/%d/smaps_rollup", roots->proc, pid));
    int64_t resident = fm_pseudo_field(scratch, "Rss"), all = fm_pseudo_field(scratch, "Pss");
    int64_t anon = fm_pseudo_field(scratch, "Anonymous");
    if (!fm_known(all) || !fm_known(anon) || resident < anon)
        return fm_fail(FM_EINPUT, "%s/%d/smaps_rollup lacks Rss, Pss or Anonymous", roots->proc,
                       pid);
    int64_t anon_part = fm_pseudo_field(scratch, "Pss_Anon");
    int64_t shmem_part = fm_pseudo_field(scratch, "Pss_Shmem");
    int64_t private_clean = fm_pseudo_field(scratch, "Private_Clean");
    /* Older kernels give only the sum. What the other kinds cannot hold is anonymous. */
    if (!fm_known(anon_part))
        anon_part = FM_MAX(all - (resident - anon), 0);
    int64_t file_part = fm_pseudo_field(scratch, "Pss_File");
    *out = (fm_smaps){
        .proportional = {anon_part, FM_MAX(file_part, 0), FM_MAX(shmem_part, 0)},
        .anon = anon,
        .private_clean = FM_MAX(private_clean, 0),
        .private_dirty = fm_pseudo_field(scratch, "Private_Dirty"),
    };
    return 0;
}
