/* scant complete: completion scripts for three shells, from the same tables as --help. */
#include <string.h>

#include "base/memory.h"
#include "cli/commands.h"
#include "plan/plan.h"

#define IMAGE_NAMES "scant image ls 2>/dev/null | sed \"1d; /^(/d; s/ .*//\""

/* How each shell completes an option's value, by the option's name or by what its value is called.
 * The last row is for all others. */
static const struct values {
    const char *key, *bash, *zsh, *fish;
} values[] = {
    {"engine", "-W 'auto kvm qemu libvirt'", "(auto kvm qemu libvirt)",
     "-xa 'auto kvm qemu libvirt'"},
    {"image", "-W \"$(_scant_images)\"", "_scant_images", "-xa '(__scant_images)'"},
    {"tool", "-c", "_command_names -e", "-xa '(__fish_complete_command)'"},
    {"FILE", "-f", "_files", "-rF"},
    {"PATH", "-f", "_files", "-rF"},
    {"DIR", "-d", "_files -/", "-xa '(__fish_complete_directories)'"},
    {NULL, "-W ''", " ", "-x"},
};

static const struct values *values_of(const struct option_spec *spec)
{
    const struct values *row = values;
    while (row->key && strcmp(row->key, spec->name) != 0 && strcmp(row->key, spec->value) != 0)
        row++;
    return row;
}

static void each_option(const struct command *command,
                        void (*print)(const struct command *, const struct option_spec *))
{
    static const struct option_spec help[] = {{"help", NULL, "show this help", 'h'}, {0}};
    const struct option_spec *tables[] = {command->takes_needs ? plan_options : NULL,
                                          command->options, help};
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
        for (const struct option_spec *spec = tables[i]; spec && spec->name; spec++)
            print(command, spec);
}

/* A usage that starts with "one|two" offers those words. */
static bool has_actions(const struct command *command)
{
    return command->usage[strspn(command->usage, "abcdefghijklmnopqrstuvwxyz")] == '|';
}

static void print_actions(const struct command *command)
{
    for (const char *at = command->usage; has_actions(command) && *at && *at != ' '; at++)
        putchar(*at == '|' ? ' ' : *at);
}

/* For use between single quotes. Each of `special` gets a backslash. */
static void print_quoted(const char *text, const char *special)
{
    for (const char *at = text; *at; at++) {
        if (strchr(special, *at))
            printf("\\%c", *at);
        else if (*at == '\'')
            fputs("'\\''", stdout);
        else
            putchar(*at);
    }
}

static void print_bash_name(const struct command *command, const struct option_spec *spec)
{
    (void)command;
    printf(" --%s", spec->name);
}

static void print_bash_value(const struct command *command, const struct option_spec *spec)
{
    if (spec->value)
        printf("    %s:--%s) how=(%s) ;;\n", command->name, spec->name, values_of(spec)->bash);
}

static void print_bash(void)
{
    puts("_scant_images() {\n    " IMAGE_NAMES "\n}\n\n"
         "_scant() {\n"
         "    local command=${COMP_WORDS[1]} options='' actions='' how=()\n"
         "    case $command in");
    for (const struct command *const *command = commands; *command; command++) {
        printf("    %s) actions='", (*command)->name);
        print_actions(*command);
        fputs("' options='", stdout);
        each_option(*command, print_bash_name);
        puts("' ;;");
    }
    puts("    esac\n    case $command:$3 in");
    for (const struct command *const *command = commands; *command; command++)
        each_option(*command, print_bash_value);
    fputs("    esac\n    if ((COMP_CWORD == 1)); then\n        how=(-W '", stdout);
    for (const struct command *const *command = commands; *command; command++)
        printf("%s ", (*command)->name);
    puts("--help --version')\n"
         "    elif [[ \" ${COMP_WORDS[*]:0:COMP_CWORD} \" == *' -- '* ]]; then\n"
         "        how=(-f)\n"
         "    elif ((${#how[@]} > 0)); then\n"
         "        :\n"
         "    elif [[ $2 == -* ]]; then\n"
         "        how=(-W \"$options\")\n"
         "    elif ((COMP_CWORD == 2)) && [[ $actions ]]; then\n"
         "        how=(-W \"$actions\")\n"
         "    else\n"
         "        how=(-f)\n"
         "    fi\n"
         "    [[ ${how[0]} != -[fd] ]] || compopt -o filenames 2>/dev/null\n"
         "    mapfile -t COMPREPLY < <(compgen \"${how[@]}\" -- \"$2\")\n"
         "}\n\n"
         "complete -F _scant scant");
}

static void print_zsh_option(const struct command *command, const struct option_spec *spec)
{
    (void)command;
    printf("            '*--%s%s[", spec->name, spec->value ? "=" : "");
    print_quoted(spec->help, "[]:\\");
    putchar(']');
    if (spec->value) {
        putchar(':');
        print_quoted(spec->value, ":\\");
        printf(":%s", values_of(spec)->zsh);
    }
    puts("' \\");
}

static void print_zsh(void)
{
    puts("#compdef scant\n\n"
         "_scant_images() {\n    compadd -- $(" IMAGE_NAMES ")\n}\n\n"
         "_scant() {\n"
         "    local -a names=(");
    for (const struct command *const *command = commands; *command; command++) {
        printf("        '%s:", (*command)->name);
        print_quoted((*command)->summary, "");
        puts("'");
    }
    puts("    )\n"
         "    if ((CURRENT == 2)); then\n"
         "        _describe command names\n"
         "        return\n"
         "    fi\n"
         "    shift words\n"
         "    ((CURRENT--))\n"
         "    case $words[1] in");
    for (const struct command *const *command = commands; *command; command++) {
        printf("    %s)\n        _arguments -S \\\n", (*command)->name);
        each_option(*command, print_zsh_option);
        if (has_actions(*command)) {
            fputs("            '1:action:(", stdout);
            print_actions(*command);
            puts(")' \\");
        }
        puts("            '*:word:_files'\n        ;;");
    }
    puts("    esac\n}\n\n"
         "if [[ $funcstack[1] == _scant ]]; then _scant \"$@\"; else compdef _scant scant; fi");
}

static void print_fish_option(const struct command *command, const struct option_spec *spec)
{
    printf("complete -c scant -n '__scant_is %s' -l %s %s -d '", command->name, spec->name,
           spec->value ? values_of(spec)->fish : "");
    print_quoted(spec->help, "'\\");
    puts("'");
}

static void print_fish(void)
{
    puts("function __scant_images\n    " IMAGE_NAMES "\nend\n\n"
         "function __scant_is\n"
         "    set -l words (commandline -opc)\n"
         "    test \"$words[2]\" = $argv[1]; and not contains -- -- $words\n"
         "end\n");
    for (const struct command *const *command = commands; *command; command++) {
        printf("complete -c scant -n __fish_use_subcommand -fa %s -d '", (*command)->name);
        print_quoted((*command)->summary, "'\\");
        puts("'");
        if (has_actions(*command)) {
            printf("complete -c scant -n '__scant_is %s; and __fish_is_nth_token 2' -fa '",
                   (*command)->name);
            print_actions(*command);
            puts("'");
        }
        each_option(*command, print_fish_option);
    }
}

static int complete(const struct arguments *arguments, struct error *err)
{
    static const struct {
        const char *name;
        void (*print)(void);
    } shells[] = {{"bash", print_bash}, {"zsh", print_zsh}, {"fish", print_fish}};
    for (size_t i = 0; arguments->word_count > 0 && i < ARRAY_SIZE(shells); i++) {
        if (strcmp(arguments->words[0], shells[i].name) == 0) {
            shells[i].print();
            return 0;
        }
    }
    return fail(err, "name a shell: scant complete bash|zsh|fish");
}

const struct command command_complete = {
    .name = "complete",
    .usage = "bash|zsh|fish",
    .summary = "print a shell's completion script",
    .details = "An installed scant has these already. Otherwise: source <(scant complete bash)",
    .words_max = 1,
    .run = complete,
};
