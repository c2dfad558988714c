/* dump_ledgers PROBE FILE COMMAND...
 *
 * Runs a command under the probe, writes its processes' ledgers to FILE as JSON, and ends with the
 * command's status. It shows tests what a report sums away: whole stacks, flags and processes.
 */
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/map.h"
#include "base/vec.h"
#include "ledger/reader.h"

#define NUMBER(object, field)                                                                      \
    fprintf(out, "\"" #field "\": %" PRId64 ", ", (int64_t)(object)->field)

static FILE *out;

static void check(int status)
{
    if (status < 0) {
        fprintf(stderr, "dump_ledgers: %s\n", fm_error_message());
        exit(125);
    }
}

static void put_text(const char *text)
{
    fputs(text ? "\"" : "null", out);
    for (; text && *text; text++)
        fprintf(out, (unsigned char)*text < ' ' || *text == '"' || *text == '\\' ? "\\u%04x" : "%c",
                *text);
    fputs(text ? "\"" : "", out);
}

static void put_space(const fm_ledger_space *space)
{
    fputs("{", out);
    NUMBER(space, active), NUMBER(space, ordinal), NUMBER(space, allocated);
    NUMBER(space, reserved), NUMBER(space, peak), NUMBER(space, at_end), NUMBER(space, refusals);
    NUMBER(space, refused_bytes), NUMBER(space, refused_allocated), NUMBER(space, refused_site);
    fprintf(out, "\"uuid\": \"%s\", \"pci\": \"%s\"}", space->uuid, space->pci);
}

static void put_site(fm_ledger *ledger, uint32_t index)
{
    fm_ledger_site site;
    fm_ledger_site_get(&site, ledger, index);
    fputs("{", out);
    NUMBER(&site, space), NUMBER(&site, flags), NUMBER(&site, live), NUMBER(&site, high);
    NUMBER(&site, at_peak), NUMBER(&site, at_refusal), NUMBER(&site, at_end);
    fputs("\"stack\": [", out);
    for (fm_ledger_node node = {.caller = site.stack}; node.caller != FM_NONE;) {
        fm_ledger_node_get(&node, ledger, node.caller);
        fputs("[", out);
        put_text(node.file);
        fprintf(out, ", %d, ", node.line);
        put_text(node.function);
        fputs(node.caller == FM_NONE ? "]" : "], ", out);
    }
    fputs("]}", out);
}

static void put_ledger(fm_ledger *ledger)
{
    const fm_ledger_view *view;
    check(fm_ledger_poll(&view, ledger));
    const fm_ledger_process *process = &view->process;
    fputs("{", out);
    NUMBER(process, pid), NUMBER(process, parent), NUMBER(process, forked), NUMBER(process, ended);
    NUMBER(process, exit_rss_high), NUMBER(process, rank), NUMBER(process, python_version);
    NUMBER(process, flags);
    fputs("\"command\": ", out);
    put_text(process->command);
    fputs(", \"spaces\": [", out);
    for (int i = 0; i < FM_LEDGER_SPACES; i++) {
        fputs(i ? ",\n" : "\n", out);
        put_space(&view->spaces[i]);
    }
    fputs("], \"sites\": [", out);
    for (uint32_t i = 0; i < view->site_count; i++) {
        fputs(i ? ",\n" : "\n", out);
        put_site(ledger, i);
    }
    fputs("]}", out);
}

int main(int count, char **arguments)
{
    if (count < 4)
        return 125;
    fm_ledger_port *port;
    check(fm_ledger_port_open(&port));
    pid_t job = fork();
    if (job == 0) {
        setenv(FM_LEDGER_SOCKET_VARIABLE, fm_ledger_port_name(port), 1);
        setenv("LD_PRELOAD", arguments[1], 1);
        /* NOLINTNEXTLINE(*.GenericTaint): the test names it */
        execvp(arguments[3], arguments + 3);
        _exit(127);
    }

    static FM_VEC(fm_ledger *) ledgers;
    int status = 0;
    for (bool ended = false; !ended;) {
        poll(&(struct pollfd){fm_ledger_port_fd(port), POLLIN, 0}, 1, 5);
        ended = waitpid(job, &status, WNOHANG) != 0;
        for (fm_ledger *ledger; fm_ledger_port_receive(&ledger, port) > 0;)
            check(FM_PUSH(&ledgers, ledger));
    }
    if (!(out = fopen(arguments[2], "w")))
        return 125;
    fputs("[", out);
    for (size_t i = 0; i < ledgers.count; i++) {
        fputs(i ? ",\n" : "", out);
        put_ledger(ledgers.items[i]);
        fm_ledger_free(ledgers.items[i]);
    }
    fputs("]\n", out);
    fm_ledger_port_free(port);
    if (fclose(out) != 0)
        return 125;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
