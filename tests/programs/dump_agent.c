/* Prints what the agent put in a capture, which the report shows only through its findings. With a
 * second argument, asks the running job to free its caches instead. */
#include <stdio.h>

#include "api/caches.h"
#include "formats/json_writer.h"
#include "formats/load.h"

static void put_holder(fm_json *json, const fm_session *session, const fm_holder *holder)
{
    const fm_frame *frame = fm_stacks_user_frame(&session->stacks, holder->stack);
    fm_json_object(json, NULL);
    fm_json_text(json, "name", holder->name);
    fm_json_text(json, "description", holder->description);
    fm_json_text(json, "space", session->spaces.items[holder->space].name);
    fm_json_known(json, "line", frame ? frame->line : FM_UNKNOWN);
    fm_json_known(json, "time", holder->time);
    fm_json_known(json, "bytes", holder->bytes);
    fm_json_known(json, "items", holder->items);
    fm_json_flag(json, "graph", holder->flags & FM_HOLDER_GRAPH);
    fm_json_flag(json, "cycle", holder->flags & FM_HOLDER_CYCLE);
    fm_json_flag(json, "views", holder->flags & FM_HOLDER_VIEWS);
    fm_json_flag(json, "estimated", holder->flags & FM_HOLDER_ESTIMATED);
    fm_json_object_end(json);
}

static int dump(const fm_session *session)
{
    fm_buf out = {0};
    fm_json json;
    fm_json_open(&json, &out, false);
    fm_json_object(&json, NULL);
    fm_json_array(&json, "holders");
    FM_EACH (holder, &session->holders)
        put_holder(&json, session, holder);
    fm_json_array_end(&json);
    fm_json_array(&json, "caches");
    FM_EACH (state, &session->cache_states) {
        fm_json_array(&json, NULL);
        fm_json_known(&json, NULL, state->allocated);
        fm_json_known(&json, NULL, state->reserved);
        fm_json_known(&json, NULL, state->stranded);
        fm_json_known(&json, NULL, state->largest_free);
        fm_json_array_end(&json);
    }
    fm_json_array_end(&json);
    fm_json_object(&json, "settings");
    FM_EACH (setting, &session->settings)
        fm_json_text(&json, setting->name, setting->value);
    fm_json_object_end(&json);
    fm_json_object_end(&json);
    int rc = fm_json_close(&json);
    puts(fm_buf_string(&out));
    fm_buf_free(&out);
    return rc;
}

int main(int count, char **arguments)
{
    fm_load_options options = {.paths = (const char *const *)arguments + 1,
                               .path_count = count > 1};
    fm_job job = {0};
    int rc = fm_load(&job, &options);
    if (rc == 0)
        rc =
            count > 2 ? fm_session_free_caches(job.sessions.items[0]) : dump(job.sessions.items[0]);
    if (rc < 0)
        fprintf(stderr, "%s\n", fm_error_message());
    fm_job_free(&job);
    return rc < 0;
}
