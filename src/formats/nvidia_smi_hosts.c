#include "formats/nvidia_smi_hosts.h"

#include <inttypes.h>

#include "formats/format.h"

enum {
    HOST_LIMIT = 4096,
    FINE_HOSTS = 4, /* later ones get coarser series, so that memory stays bounded */
    LEAST_RESOLUTION = 256,
};

static int add_host(fm_smi_hosts *state, const fm_smi_row *row)
{
    size_t count = state->hosts.count, resolution = state->first->resolution;
    if (count == HOST_LIMIT)
        return fm_fail(FM_EINPUT, "%s has more than the limit of %d hosts", state->name,
                       HOST_LIMIT);
    if (count > FINE_HOSTS && resolution > LEAST_RESOLUTION)
        resolution = FM_MAX(resolution * FINE_HOSTS / count, LEAST_RESOLUTION);
    fm_smi_host host = {state->first, .origin = count && row->time != INT64_MIN ? row->time : 0};
    if (count)
        FM_TRY(fm_format_session(&host.session, state->out, resolution));
    else
        state->start_unix_ns = state->first->start_unix_ns;
    host.session->timeline = state->first->timeline;
    if (fm_known(state->start_unix_ns))
        host.session->start_unix_ns = FM_MAX(state->start_unix_ns + host.origin, 0);
    FM_TRY(fm_pool_keep(&host.session->host, &host.session->pool, row->host));
    return FM_PUSH(&state->hosts, host);
}

/* The host of the row's name, or the `copy`th more of those that have it. */
static int find_host(uint32_t *out, fm_smi_hosts *state, const fm_smi_row *row, uint32_t copy)
{
    uint64_t key = fm_map_hash((const void *)&row->host, sizeof row->host, copy);
    *out = fm_map_get(&state->by_name, key);
    if (*out != FM_NONE)
        return 0;
    *out = (uint32_t)state->hosts.count;
    FM_TRY(add_host(state, row));
    return fm_map_put(&state->by_name, key, *out);
}

/* A GPU is named by its index, or for want of one by its place in the order of appearance. */
static int add_card(fm_smi_hosts *state, const fm_smi_host *host, const fm_smi_row *row)
{
    fm_session *session = host->session;
    if (session->spaces.count == FM_SMI_GPU_LIMIT)
        return fm_fail(FM_EINPUT, "%s has more than the limit of %d GPUs", state->name,
                       FM_SMI_GPU_LIMIT);
    int64_t index = fm_known(row->index) ? row->index : (int64_t)session->spaces.count;
    fm_smi_card card = {session, .uuid = row->uuid, .origin = host->origin};
    FM_TRY(fm_session_space(&card.space, session, FM_SPACE_GPU, fm_format_gpu_name(index).text));
    fm_space *space = &session->spaces.items[card.space];
    space->flags = state->space_flags;
    FM_TRY(fm_pool_keep(&space->uuid, &session->pool, row->uuid));
    FM_TRY(fm_pool_keep(&space->product, &session->pool, row->name));
    return FM_PUSH(&state->cards, card);
}

static int find_on_host(uint32_t *out, fm_smi_hosts *state, const fm_smi_row *row, uint32_t copy)
{
    uint32_t index;
    FM_TRY(find_host(&index, state, row, copy));
    fm_smi_host *host = &state->hosts.items[index];
    const char *id = row->uuid ? row->uuid : row->bus;
    uint64_t place = fm_known(row->index) ? (uint64_t)row->index
                     : id                 ? (uintptr_t)id
                                          : (uint64_t)host->rows % state->gpus_in_turn;
    uint64_t key = fm_map_hash(&place, sizeof place, index);
    host->rows++;
    *out = fm_map_get(&state->by_place, key);
    if (*out != FM_NONE)
        return 0;
    *out = (uint32_t)state->cards.count;
    FM_TRY(add_card(state, host, row));
    return fm_map_put(&state->by_place, key, *out);
}

/* Another UUID at the same index is another host's card. */
static int find_by_uuid(uint32_t *out, fm_smi_hosts *state, const fm_smi_row *row)
{
    const char *names[] = {row->host, row->uuid};
    uint64_t key = fm_map_hash((const void *)names, sizeof names, 0);
    *out = fm_map_get(&state->by_uuid, key);
    for (uint32_t copy = 0; *out == FM_NONE; copy++) {
        FM_TRY(find_on_host(out, state, row, copy));
        fm_smi_card *card = &state->cards.items[*out];
        card->uuid = card->uuid ? card->uuid : row->uuid;
        *out = card->uuid == row->uuid ? *out : FM_NONE;
    }
    return fm_map_put(&state->by_uuid, key, *out);
}

/* Rows that a spreadsheet sorted also go back in time, but not after keeping a steady pace. */
static bool starts_again(const fm_smi_card *card, const fm_smi_row *row)
{
    if (row->host || row->time == INT64_MIN || !card->rows || card->disordered ||
        row->time >= card->latest - FM_SECOND)
        return false;
    return row->after_header ||
           (card->rows > 3 && card->pause / 4 <= (card->latest - card->first) / (card->rows - 1));
}

static int find_card(uint32_t *out, fm_smi_hosts *state, const fm_smi_row *row)
{
    if (row->uuid)
        return find_by_uuid(out, state, row);
    FM_TRY(find_on_host(out, state, row, state->restarts));
    if (!starts_again(&state->cards.items[*out], row))
        return 0;
    if (!state->restarts++)
        FM_TRY(fm_session_note(state->first, true,
                               "%s, line %" PRId64 ": the times start again, as when hosts' logs "
                               "are joined or the clock is set back, so each such part is shown "
                               "apart.",
                               state->name, row->line));
    return find_on_host(out, state, row, state->restarts);
}

int fm_smi_hosts_add(fm_smi_hosts *hosts, const fm_smi_row *row, int64_t used, int64_t total)
{
    uint32_t index;
    FM_TRY(find_card(&index, hosts, row));
    if (row->time == INT64_MIN)
        return 0;
    fm_smi_card *card = &hosts->cards.items[index];
    if (!card->rows++)
        card->first = card->latest = row->time;
    card->disordered |= row->time < card->latest - FM_SECOND;
    card->pause = FM_MAX(card->pause, row->time - card->latest);
    card->latest = FM_MAX(card->latest, row->time);
    fm_space *space = &card->session->spaces.items[card->space];
    space->limit = FM_MAX(space->limit, total);
    return fm_format_sample_after(card->session, card->space, card->latest - card->origin,
                                  row->time - card->origin, used);
}

void fm_smi_hosts_free(fm_smi_hosts *hosts)
{
    FM_RELEASE(&hosts->hosts);
    FM_RELEASE(&hosts->cards);
    fm_map_free(&hosts->by_name);
    fm_map_free(&hosts->by_place);
    fm_map_free(&hosts->by_uuid);
}
