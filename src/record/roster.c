#include "record/roster.h"

#include <string.h>

enum {
    COMMAND_LIMIT = 200
};

static int keep_command(const char **out, fm_session *session, const char *command)
{
    *out = NULL;
    return command && command[0] ? fm_pool_keep_sized(out, &session->pool, command, COMMAND_LIMIT)
                                 : 0;
}

int fm_roster_enter(uint32_t *out, fm_recording *recording, fm_process process)
{
    fm_session *session = recording->session;
    *out = FM_NONE;
    if (session->processes.count == FM_CAPTURE_PROCESSES)
        return fm_session_note(session, false,
                               "Only the first %d processes are listed; the totals count them all.",
                               FM_CAPTURE_PROCESSES);
    FM_TRY(keep_command(&process.command, session, process.command));
    *out = (uint32_t)session->processes.count;
    return FM_PUSH(&session->processes, process);
}

fm_member *fm_roster_find(const fm_roster *roster, int pid)
{
    uint32_t index = fm_map_get(&roster->by_pid, (uint64_t)pid);
    return index == FM_NONE ? NULL : &roster->members.items[index];
}

static int drop_the_gone(fm_roster *roster)
{
    size_t kept = 0;
    FM_EACH (member, &roster->members) {
        if (member->gone)
            continue;
        if (member != &roster->members.items[kept])
            FM_TRY(fm_map_put(&roster->by_pid, (uint64_t)member->pid, (uint32_t)kept));
        roster->members.items[kept++] = *member;
    }
    roster->members.count = kept;
    return 0;
}

static int admit(fm_roster *roster, fm_recording *recording, const fm_survey_process *seen)
{
    fm_member member = {.pid = seen->pid, .serial = seen->serial};
    fm_process process = fm_process_blank();
    process.pid = seen->pid;
    process.parent_pid = seen->parent;
    process.start = recording->now;
    FM_TRY(fm_roster_enter(&member.process, recording, process));
    FM_TRY(FM_PUSH(&roster->members, member));
    recording->session->process_count = fm_add_known(recording->session->process_count, 1);
    return fm_map_put(&roster->by_pid, (uint64_t)seen->pid, (uint32_t)roster->members.count - 1);
}

static int describe(fm_member *member, fm_recording *recording, const fm_survey_process *seen)
{
    member->image_at = recording->now;
    member->forked = seen->forked;
    member->checked = member->glanced = false;
    if (member->process == FM_NONE)
        return 0;
    fm_process *process = &recording->session->processes.items[member->process];
    process->rank = seen->rank;
    process->forked = seen->forked;
    FM_TRY(keep_command(&process->command, recording->session, seen->command));
    return fm_encoder_touch(recording->encoder, FM_RECORD_PROCESS, member->process);
}

static int note_copying(const fm_member *member, fm_recording *recording, int64_t copied)
{
    if (member->process == FM_NONE || copied < FM_MIB)
        return 0;
    int64_t *most = &recording->session->processes.items[member->process].copied;
    if (copied - copied / 64 <= *most)
        return 0;
    *most = copied;
    return fm_encoder_touch(recording->encoder, FM_RECORD_PROCESS, member->process);
}

/* It is written at each rise of a sixty-fourth, and exactly when the process has gone. */
static int note_resident(fm_member *member, fm_recording *recording, const fm_survey_process *seen)
{
    if (member->process == FM_NONE)
        return 0;
    int64_t *most = &recording->session->processes.items[member->process].resident;
    /* A mark that has not moved may be a parent's, or from before the recording. */
    bool moved = fm_known(*most) && seen->high_water > member->high_water;
    *most = FM_MAX(*most, moved ? seen->high_water : seen->resident);
    member->high_water = FM_MAX(member->high_water, seen->high_water);
    if (*most - *most / 64 <= member->resident_written)
        return 0;
    member->resident_written = *most;
    return fm_encoder_touch(recording->encoder, FM_RECORD_PROCESS, member->process);
}

static int see_off(fm_roster *roster, fm_member *member, fm_recording *recording)
{
    member->gone = true;
    if (fm_roster_find(roster, member->pid) == member)
        fm_map_remove(&roster->by_pid, (uint64_t)member->pid);
    if (member->process == FM_NONE)
        return 0;
    recording->session->processes.items[member->process].end = recording->now;
    FM_TRY(fm_recording_share(recording, member->process, recording->host, FM_USED,
                              (fm_reading){0, 0}));
    return fm_encoder_touch(recording->encoder, FM_RECORD_PROCESS, member->process);
}

int fm_roster_update(fm_roster *roster, fm_recording *recording)
{
    const fm_survey_view *view = recording->view;
    fm_session *session = recording->session;
    FM_TRY(drop_the_gone(roster));
    FM_EACH (member, &roster->members)
        member->alive = false;
    for (size_t i = 0; i < view->process_count; i++) {
        const fm_survey_process *seen = &view->processes[i];
        fm_member *member = fm_roster_find(roster, seen->pid);
        bool fresh = !member || member->serial != seen->serial;
        if (fresh) {
            FM_TRY(admit(roster, recording, seen));
            member = &roster->members.items[roster->members.count - 1];
        }
        if (fresh || seen->changed)
            FM_TRY(describe(member, recording, seen));
        member->alive = true;
        FM_TRY(note_copying(member, recording, seen->copied));
        if (fm_known(seen->rank))
            FM_TRY(note_resident(member, recording, seen));
        /* A dying process reads as empty: what it held before is what explains its death. */
        member->used = seen->used > 0 ? seen->used : member->used;
        FM_TRY(fm_recording_share(recording, member->process, recording->host, FM_USED,
                                  (fm_reading){seen->used, seen->used}));
    }
    FM_EACH (member, &roster->members)
        if (!member->alive)
            FM_TRY(see_off(roster, member, recording));
    session->most_processes = FM_MAX(session->most_processes, (int64_t)view->process_count);
    return 0;
}

void fm_roster_free(fm_roster *roster)
{
    FM_RELEASE(&roster->members);
    fm_map_free(&roster->by_pid);
}
