/* scant: finds the command, parses its options, and turns its result into an exit status. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/commands.h"
#include "plan/plan.h"

static const struct option_spec help_option[] = {{"help", NULL, "show this help", 'h'}, {0}};

static void print_overview(FILE *to)
{
    fputs("scant runs a command in a disposable microVM that has only what you declare.\n\n"
          "Usage: scant COMMAND [OPTIONS]\n",
          to);
    for (size_t i = 0; commands[i]; i++) {
        if (command_headings[i])
            fprintf(to, "\n%s:\n", command_headings[i]);
        fprintf(to, "  %-9s %s\n", commands[i]->name, commands[i]->summary);
    }
    fputs("\nFor example: scant run --tool python3 --timeout 10m -- python3 -m unittest\n"
          "`scant COMMAND --help` gives a command's options.\n",
          to);
}

static void print_help(const struct command *command)
{
    printf("Usage: scant %s %s\n\n%c%s.\n", command->name, command->usage,
           command->summary[0] - 'a' + 'A', command->summary + 1);
    if (command->details)
        printf("\n%s\n", command->details);
    if (command->takes_needs)
        options_print_help(stdout, plan_options);
    puts("\nOptions:");
    options_print_help(stdout, command->options);
    options_print_help(stdout, help_option);
}

static const struct command *find_command(const char *name, struct error *err)
{
    const char *nearest = NULL;
    int best = 0;
    for (const struct command *const *command = commands; *command; command++) {
        if (strcmp((*command)->name, name) == 0)
            return *command;
        int distance = text_nearness(name, (*command)->name);
        if (distance >= 0 && (!nearest || distance < best)) {
            nearest = (*command)->name;
            best = distance;
        }
    }
    if (nearest)
        error_set(err, "there is no command '%s'. Did you mean `scant %s`?", name, nearest);
    else
        error_set(err, "there is no command '%s'. `scant --help` lists them", name);
    return NULL;
}

static int run_named(const char *name, char **rest, struct error *err)
{
    const struct command *command = find_command(name, err);
    if (!command)
        return -1;
    const struct option_spec *tables[4] = {help_option};
    size_t count = 1;
    if (command->options)
        tables[count++] = command->options;
    if (command->takes_needs)
        tables[count++] = plan_options;
    AUTO_ARGUMENTS struct arguments arguments = {0};
    if (arguments_parse(&arguments, rest, tables, command->options_end_at_word, err) < 0)
        return -1;
    if (arguments_has(&arguments, "help")) {
        print_help(command);
        return 0;
    }
    if (arguments.word_count > command->words_max)
        return fail(err, "'%s' is one word too many. Usage: scant %s %s",
                    arguments.words[command->words_max], command->name, command->usage);
    return command->run(&arguments, err);
}

static int dispatch(char **argv, struct error *err)
{
    if (!argv[0]) {
        print_overview(stderr);
        return EXIT_REFUSED;
    }
    if (strcmp(argv[0], "--version") == 0)
        return puts("scant " SCANT_VERSION) < 0;
    if (strcmp(argv[0], "help") != 0 && strcmp(argv[0], "--help") != 0 &&
        strcmp(argv[0], "-h") != 0)
        return run_named(argv[0], argv + 1, err);
    if (argv[1])
        return run_named(argv[1], (char *[]){"--help", NULL}, err);
    print_overview(stdout);
    return 0;
}

int main(int argc, char **argv)
{
    /* A closed standard stream must not be taken by a file that scant opens. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return EXIT_REFUSED;
    /* Inherited as ignored, it would have the kernel reap children before their death is seen. */
    signal(SIGCHLD, SIG_DFL);
    struct error err = {0};
    int status = dispatch(argc > 0 ? argv + 1 : argv, &err);
    if (status >= 0 && fflush(stdout) != 0)
        status = fail_errno(&err, "write to standard output");
    if (status < 0)
        say("%s", err.text);
    return status < 0 ? EXIT_REFUSED : status;
}
