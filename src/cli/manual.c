/* scant manual: the manual page, from the same tables as --help. */
#include <ctype.h>
#include <string.h>

#include "cli/commands.h"
#include "plan/plan.h"

static const char head[] =
    ".TH SCANT 1 \"\" \"scant " SCANT_VERSION "\"\n"
    ".SH NAME\n"
    "scant \\- run a command in a disposable microVM that has only what you declare\n"
    ".SH SYNOPSIS\n"
    ".B scant\n"
    ".I COMMAND\n"
    "[OPTIONS]\n"
    ".SH DESCRIPTION\n"
    "The guest has no network card, none of the host's environment, and no host file outside\n"
    "one workspace.\n"
    "Its writes go to a stage, and only\n"
    ".B scant apply\n"
    "moves them to your files.\n"
    "Every way out is a door that you declare.\n"
    "Each command takes\n"
    ".BR \\-\\-help .\n";

static const char tail[] =
    ".SH FILES\n"
    ".TP\n"
    ".I $XDG_STATE_HOME/scant\n"
    "Records, logs and stages; by default under ~/.local/state.\n"
    ".TP\n"
    ".I $XDG_CACHE_HOME/scant\n"
    "Images and templates; by default under ~/.cache.\n"
    ".SH EXAMPLES\n"
    ".nf\n"
    "scant run \\-\\-tool gcc \\-\\-tool make \\-\\- make\n"
    "scant diff && scant apply\n"
    ".fi\n"
    ".SH SEE ALSO\n"
    "The reference is in share/doc/scant, under the prefix that scant is installed in.\n";

static void print_text(const char *text)
{
    for (const char *at = text; *at; at++) {
        if (strchr(".'", *at) && (at == text || at[-1] == '\n'))
            fputs("\\&", stdout);
        if (*at == '\\' || *at == '-')
            fputs(*at == '-' ? "\\-" : "\\e", stdout);
        else
            putchar(*at);
    }
}

static void print_options(const struct option_spec *table)
{
    for (const struct option_spec *spec = table; spec && spec->name; spec++) {
        fputs(".TP\n\\fB", stdout);
        if (spec->letter)
            printf("\\-%c, ", spec->letter);
        fputs("\\-\\-", stdout);
        print_text(spec->name);
        if (spec->value) {
            fputs(" \\fI", stdout);
            print_text(spec->value);
        }
        puts("\\fR");
        print_text(spec->help);
        putchar('\n');
    }
}

/* Details that have an indented line are laid out by hand, and are shown as they stand. */
static void print_command(const struct command *command)
{
    printf(".SS \"scant %s%s", command->name, command->usage[0] ? " " : "");
    print_text(command->usage);
    printf("\"\n%c", toupper(command->summary[0]));
    print_text(command->summary + 1);
    puts(command->takes_needs ? ".\nIt takes the options under NEEDS." : ".");
    if (command->details) {
        bool is_laid_out = command->details[0] == ' ' || strstr(command->details, "\n ");
        puts(is_laid_out ? ".PP\n.nf" : ".PP");
        print_text(command->details);
        puts(is_laid_out ? "\n.fi" : "");
    }
    print_options(command->options);
}

static int manual(const struct arguments *arguments, struct error *err)
{
    (void)arguments, (void)err;
    fputs(head, stdout);
    puts(".SH COMMANDS");
    for (const struct command *const *command = commands; *command; command++)
        print_command(*command);
    puts(".SH NEEDS");
    print_options(plan_options);
    fputs(tail, stdout);
    return 0;
}

const struct command command_manual = {
    .name = "manual",
    .usage = "",
    .summary = "print the manual page's source",
    .details = "To read it without installing: scant manual | man -l -",
    .run = manual,
};
