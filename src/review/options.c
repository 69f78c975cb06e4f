#include "review/options.h"

#include "base/process.h"

const struct option_spec review_diff_options[] = {
    {"stat", NULL, "list the files, with the lines added and removed"},
    {"json", NULL, "list every change, and what apply would do with it, as JSON"},
    {"all", NULL, "also show the files that git ignores"},
    {"color", "WHEN", "auto, always or never (default: auto)"},
    {0},
};

const struct option_spec review_apply_options[] = {
    {"allow", "GLOB", "also write these held or ignored paths; may be repeated"},
    {"dry-run", NULL, "say what would be written, and write nothing", 'n'},
    {"interactive", NULL, "show each file's change and ask, down to single hunks", 'i'},
    {"skip-conflicts", NULL, "apply the rest even if the host has changed some of the files"},
    {"merge", NULL, "merge the host's edits to a text file with the guest's, unless they overlap"},
    {"markers", NULL, "merge them even so, with markers around each overlap"},
    {"overwrite", "PATH",
     "take the guest's version of this conflict, and keep yours with the record"},
    {"branch", "NAME", "put the guest's commits on this branch, and write no other file"},
    {"json", NULL, "list every change, and what became of it, as JSON"},
    {0},
};

int options_hand_over(const char *const *start, const struct arguments *arguments,
                      struct error *err)
{
    AUTO_STRINGS struct strings argv = {0};
    for (; *start; start++)
        strings_add(&argv, *start);
    for (size_t i = 0; i < arguments->option_count; i++) {
        const struct option_given *option = &arguments->options[i];
        strings_printf(&argv, "--%s%s%s", option->spec->name, option->spec->value ? "=" : "",
                       option->value);
    }
    for (size_t i = 0; i < arguments->word_count; i++) {
        if (i == arguments->words_before_dashes)
            strings_add(&argv, "--");
        strings_add(&argv, arguments->words[i]);
    }
    return argv.failed ? fail_memory(err) : process_become_helper(argv.items, err);
}

int review_hand_over(const char *command, const struct arguments *arguments, struct error *err)
{
    return options_hand_over((const char *[]){"scant-review", command, NULL}, arguments, err);
}
