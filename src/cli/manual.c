/* The man page and the shells' completion, written from the tables of commands and flags. */
#include "cli/manual.h"

#include <string.h>

typedef enum offer {
    OFFER_NOTHING,
    OFFER_FILES,
    OFFER_DIRECTORIES,
    OFFER_CHOICES,
} offer;

static offer offer_for(const cli_flag *flag)
{
    const char *name = flag->value_name ? flag->value_name : "";
    return strcmp(name, "FILE") == 0     ? OFFER_FILES
           : strcmp(name, "DIR") == 0    ? OFFER_DIRECTORIES
           : strcmp(name, "FORMAT") == 0 ? OFFER_CHOICES
                                         : OFFER_NOTHING;
}

static bool takes_paths(const cli_command *command)
{
    return command->arguments[0] && strcmp(command->arguments, "PID") != 0;
}

/* The help of a FORMAT is its values: "a, b or c". */
static void put_choices(const cli_flag *flag)
{
    for (const char *c = flag->help; *c; c++) {
        if (strncmp(c, " or ", 4) == 0)
            c += 3;
        if (*c != ',')
            putchar(*c);
    }
}

/* Puts a backslash before each of `special`, and writes an apostrophe as `quote`. */
static void put_escaped(const char *text, const char *special, const char *quote)
{
    for (; *text; text++) {
        if (*text == '\'')
            fputs(quote, stdout);
        else
            printf("%s%c", strchr(special, *text) ? "\\" : "", *text);
    }
}

static void put_roff(const char *text)
{
    fputs("\\&", stdout);
    put_escaped(text, "-\\", "\\(aq");
}

static void man_command(const cli_command *command)
{
    printf(".SS floodmark %s [OPTIONS] ", command->name);
    put_roff(command->arguments);
    putchar('\n');
    put_roff(command->summary);
    for (const cli_flag *flag = command->flags; flag->name; flag++) {
        fputs("\n.TP\n", stdout);
        if (flag->letter)
            printf("\\fB\\-%c\\fR, ", flag->letter);
        fputs("\\fB\\-\\-", stdout);
        put_roff(flag->name);
        fputs("\\fR", stdout);
        if (flag->value_name)
            printf(" \\fI%s\\fR", flag->value_name);
        putchar('\n');
        put_roff(flag->help);
    }
    fputs("\n.PP\n.EX\n", stdout);
    put_roff(command->examples);
    fputs(".EE\n", stdout);
}

static void man(const cli_command *const *commands)
{
    puts(".TH FLOODMARK 1 \"\" \"floodmark " FM_VERSION "\" \"User Commands\"\n"
         ".nh\n"
         ".ad l\n"
         ".SH NAME\n"
         "floodmark \\- name the lines that hold a job's GPU and host memory\n"
         ".SH SYNOPSIS\n"
         "\\fBfloodmark\\fR \\fICOMMAND\\fR [\\fIOPTIONS\\fR] [\\fIARGUMENTS\\fR]\n"
         ".br\n"
         "\\fBfloodmark\\fR \\fB\\-\\-help\\fR | \\fB\\-\\-version\\fR |\n"
         "\\fB\\-\\-generate\\fR man|bash|zsh|fish\n"
         ".SH DESCRIPTION\n"
         "Floodmark records a job and every process that it starts, with no edit to the job,\n"
         "and tells which line held the memory at the peak, or when memory ran out.\n"
         "It also reads the files of other profilers.\n"
         "Defaults are in parentheses.\n"
         ".SH COMMANDS");
    const cli_command *command;
    while ((command = *commands++))
        man_command(command);
    printf(".SH EXIT STATUS\n"
           "\\fBrun\\fR ends as its job did. The other commands exit with:\n"
           ".TP\n0\nsuccess\n"
           ".TP\n%d\nan unexpected error\n"
           ".TP\n%d\na mistake on the command line\n"
           ".TP\n%d\na budget of \\fBcheck\\fR was broken\n"
           ".TP\n%d\nthe input is missing or unreadable\n"
           ".SH FILES\n"
           ".TP\n\\fI./floodmark\\-runs\\fR\n"
           "where sessions are recorded and read, unless a path is given\n",
           EXIT_UNEXPECTED, EXIT_USAGE, EXIT_GATE, EXIT_INPUT);
}

static void bash_command(const cli_command *command)
{
    static const char *const actions[] = {"", "-f", "-d", "-W"};
    printf("    %s)\n        flags='--help", command->name);
    for (const cli_flag *flag = command->flags; flag->name; flag++)
        printf(" --%s", flag->name);
    printf("' runs=%s paths=%s\n", command->takes_command ? "yes" : "",
           takes_paths(command) ? "yes" : "");
    fputs("        values=(", stdout);
    for (const cli_flag *flag = command->flags; flag->name; flag++) {
        for (int shortened = 0; flag->type != CLI_SWITCH && shortened <= !!flag->letter;
             shortened++) {
            shortened ? printf(" [-%c]=", flag->letter) : printf(" [--%s]=", flag->name);
            printf("'%s ", actions[offer_for(flag)]);
            if (offer_for(flag) == OFFER_CHOICES)
                put_choices(flag);
            putchar('\'');
        }
    }
    puts(" ) ;;");
}

static void bash(const cli_command *const *commands)
{
    const cli_command *const *all = commands, *command;
    puts("_floodmark() {\n"
         "    local word=${COMP_WORDS[COMP_CWORD]} flags runs paths wanted i\n"
         "    local -A values\n"
         "    COMPREPLY=()\n"
         "    if ((COMP_CWORD == 1)); then");
    fputs("        mapfile -t COMPREPLY < <(compgen -W '--help --version", stdout);
    while ((command = *all++))
        printf(" %s", command->name);
    puts("' -- \"$word\")\n"
         "        return\n"
         "    fi\n"
         "    case ${COMP_WORDS[1]} in");
    while ((command = *commands++))
        bash_command(command);
    puts("    esac\n"
         "    for ((i = 2; i < COMP_CWORD; i++)); do\n"
         "        if [[ $wanted ]]; then\n"
         "            [[ ${COMP_WORDS[i]} == = ]] || wanted=\n"
         "        elif [[ $runs && (${COMP_WORDS[i]} == -- || ${COMP_WORDS[i]} != -*) ]]; then\n"
         "            [[ ${COMP_WORDS[i]} == -- ]] && ((++i))\n"
         "            if declare -F _command_offset >/dev/null; then\n"
         "                _command_offset $i\n"
         "                return\n"
         "            fi\n"
         "            ((i == COMP_CWORD)) && wanted='-c ' || wanted='-f '\n"
         "            break\n"
         "        elif [[ ${COMP_WORDS[i]} == -* ]]; then\n"
         "            wanted=${values[${COMP_WORDS[i]}]}\n"
         "        fi\n"
         "    done\n"
         "    [[ $wanted && $word == = ]] && word=\n"
         "    [[ ! $wanted && $word == -* ]] && wanted=\"-W $flags\"\n"
         "    [[ ! $wanted && $paths ]] && wanted='-f '\n"
         "    case $wanted in\n"
         "    -W*) mapfile -t COMPREPLY < <(compgen -W \"${wanted#-W}\" -- \"$word\") ;;\n"
         "    -*)\n"
         "        compopt -o filenames 2>/dev/null\n"
         "        mapfile -t COMPREPLY < <(compgen \"${wanted% }\" -- \"$word\") ;;\n"
         "    esac\n"
         "}\n"
         "complete -F _floodmark floodmark");
}

static void zsh_flag(const cli_flag *flag, bool shortened)
{
    static const char *const actions[] = {" ", "_files", "_files -/", "("};
    printf(" \\\n        '%s", flag->type == CLI_LIST ? "*" : "");
    shortened ? printf("-%c", flag->letter) : printf("--%s", flag->name);
    printf("%s[", flag->type == CLI_SWITCH ? "" : shortened ? "+" : "=");
    put_escaped(flag->help, "[]:\\", "'\\''");
    putchar(']');
    if (flag->type != CLI_SWITCH)
        printf(":%s:%s", flag->value_name, actions[offer_for(flag)]);
    if (offer_for(flag) == OFFER_CHOICES) {
        put_choices(flag);
        putchar(')');
    }
    putchar('\'');
}

static void zsh(const cli_command *const *commands)
{
    const cli_command *const *all = commands, *command;
    puts("#compdef floodmark\n\nlocal -a subcommands=(");
    while ((command = *all++)) {
        printf("    '%s:", command->name);
        put_escaped(command->summary, "\\", "'\\''");
        puts("'");
    }
    puts(")\n"
         "if ((CURRENT == 2)); then\n"
         "    _describe command subcommands\n"
         "    return\n"
         "fi\n"
         "shift words\n"
         "((CURRENT--))\n"
         "case $words[1] in");
    while ((command = *commands++)) {
        printf("%s)\n    _arguments -S%s '--help[list the options]'", command->name,
               command->takes_command ? " -A '-*'" : "");
        for (const cli_flag *flag = command->flags; flag->name; flag++) {
            zsh_flag(flag, false);
            if (flag->letter)
                zsh_flag(flag, true);
        }
        printf(" %s ;;\n", command->takes_command  ? "'*:::command:_normal'"
                           : takes_paths(command)  ? "'*:path:_files'"
                           : command->arguments[0] ? "':process:_pids'"
                                                   : "");
    }
    puts("esac");
}

static void fish_start(const cli_command *command)
{
    printf("complete -c floodmark -n '__floodmark_in %s'", command->name);
}

static void fish_end(const char *help)
{
    fputs(" -d '", stdout);
    put_escaped(help, "\\", "\\'");
    puts("'");
}

static void fish(const cli_command *const *commands)
{
    static const char *const actions[] = {" -x", " -rF", " -xa '(__fish_complete_directories)'",
                                          " -xa '"};
    puts("function __floodmark_in\n"
         "    set -l words (commandline -opc)\n"
         "    test \"$words[2]\" = $argv[1]\n"
         "end\n"
         "complete -c floodmark -f");
    const cli_command *command;
    while ((command = *commands++)) {
        printf("complete -c floodmark -n __fish_use_subcommand -a %s", command->name);
        fish_end(command->summary);
        fish_start(command);
        puts(takes_paths(command)    ? " -F"
             : command->arguments[0] ? " -a '(__fish_complete_pids)'"
                                     : " -f");
        fish_start(command);
        fputs(" -l help", stdout);
        fish_end("list the options");
        for (const cli_flag *flag = command->flags; flag->name; flag++) {
            fish_start(command);
            if (flag->letter)
                printf(" -s %c", flag->letter);
            printf(" -l %s%s", flag->name,
                   flag->type == CLI_SWITCH ? "" : actions[offer_for(flag)]);
            if (offer_for(flag) == OFFER_CHOICES) {
                put_choices(flag);
                putchar('\'');
            }
            fish_end(flag->help);
        }
    }
}

int cli_generate(const char *kind, const cli_command *const *commands)
{
    static const struct {
        const char *name;
        void (*write)(const cli_command *const *commands);
    } kinds[] = {{"man", man}, {"bash", bash}, {"zsh", zsh}, {"fish", fish}};
    for (size_t i = 0; kind && i < sizeof kinds / sizeof *kinds; i++) {
        if (strcmp(kind, kinds[i].name) == 0) {
            kinds[i].write(commands);
            return fflush(stdout) == 0 && !ferror(stdout) ? 0 : EXIT_UNEXPECTED;
        }
    }
    return cli_usage_error("--generate takes man, bash, zsh or fish");
}
