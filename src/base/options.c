#include "base/options.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

#define HELP_COLUMN 28
#define HELP_WIDTH 100

void arguments_free(struct arguments *arguments)
{
    free(arguments->options);
    free(arguments->words);
    *arguments = (struct arguments){0};
}

static const struct option_spec *find_option(const struct option_spec *const *tables,
                                             const char *word, struct error *err)
{
    char name[64];
    const char *start = word + strspn(word, "-");
    snprintf(name, sizeof name, "%.*s", (int)strcspn(start, "="), start);
    bool is_long = start == word + 2;
    const struct option_spec *nearest = NULL;
    int best = 0;
    for (; *tables; tables++) {
        for (const struct option_spec *spec = *tables; spec->name; spec++) {
            if (is_long ? strcmp(spec->name, name) == 0 : spec->letter == word[1] && !word[2])
                return spec;
            int distance = text_nearness(name, spec->name);
            if (distance >= 0 && (!nearest || distance < best)) {
                nearest = spec;
                best = distance;
            }
        }
    }
    int shown = (int)strcspn(word, "=");
    if (nearest)
        error_set(err, "unknown option %.*s. Did you mean --%s?", shown, word, nearest->name);
    else
        error_set(err, "unknown option %.*s. --help lists the options", shown, word);
    return NULL;
}

/* Returns how many words of `argv` the option took. */
static int take_option(struct arguments *out, char **argv, const struct option_spec *const *tables,
                       struct error *err)
{
    const struct option_spec *spec = find_option(tables, argv[0], err);
    if (!spec)
        return out->word_count ? fail_advise(err, "If it is not scant's, put -- before it") : -1;
    const char *sign = strchr(argv[0], '=');
    if (!spec->value && sign)
        return fail(err, "--%s takes no value", spec->name);
    if (spec->value && !sign && (!argv[1] || strcmp(argv[1], "--") == 0))
        return fail(err, "--%s needs a value: --%s %s", spec->name, spec->name, spec->value);
    const char *value = !spec->value ? "" : sign ? sign + 1 : argv[1];
    out->options[out->option_count++] = (struct option_given){spec, value};
    return spec->value && !sign ? 2 : 1;
}

int arguments_parse(struct arguments *out, char **argv, const struct option_spec *const *tables,
                    size_t options_end_at_word, struct error *err)
{
    size_t count = 0;
    while (argv[count])
        count++;
    *out = (struct arguments){.options = calloc(count + 1, sizeof *out->options),
                              .words = calloc(count + 1, sizeof *out->words),
                              .words_before_dashes = SIZE_MAX};
    if (!out->options || !out->words)
        return fail_memory(err);
    for (bool in_options = true; *argv;) {
        if (in_options && strcmp(*argv, "--") == 0) {
            out->words_before_dashes = out->word_count;
            in_options = false;
            argv++;
        } else if (in_options && argv[0][0] == '-' && argv[0][1]) {
            int taken = take_option(out, argv, tables, err);
            if (taken < 0)
                return -1;
            argv += taken;
        } else {
            out->words[out->word_count++] = *argv++;
            in_options = in_options && out->word_count != options_end_at_word;
        }
    }
    out->words_before_dashes = min_u64(out->words_before_dashes, out->word_count);
    return 0;
}

const char *arguments_value(const struct arguments *arguments, const char *name)
{
    for (size_t i = arguments->option_count; i-- > 0;)
        if (strcmp(arguments->options[i].spec->name, name) == 0)
            return arguments->options[i].value;
    return NULL;
}

bool arguments_has(const struct arguments *arguments, const char *name)
{
    return arguments_value(arguments, name) != NULL;
}

static void print_wrapped(FILE *to, int column, const char *text)
{
    for (bool first = true; *text; first = false) {
        int length = (int)strcspn(text, " ");
        if (first ? column > HELP_COLUMN - 2 : column + 1 + length > HELP_WIDTH) {
            fputc('\n', to);
            column = 0;
        }
        int gap = column < HELP_COLUMN ? HELP_COLUMN - column : 1;
        column += fprintf(to, "%*s%.*s", gap, "", length, text);
        text += length + strspn(text + length, " ");
    }
    fputc('\n', to);
}

void options_print_help(FILE *to, const struct option_spec *table)
{
    for (const struct option_spec *spec = table; spec && spec->name; spec++) {
        if (spec->heading)
            fprintf(to, "\n%s:\n", spec->heading);
        int column = spec->letter ? fprintf(to, "  -%c, ", spec->letter) : fprintf(to, "      ");
        column += fprintf(to, "--%s", spec->name);
        if (spec->value)
            column += fprintf(to, " %s", spec->value);
        print_wrapped(to, column, spec->help);
    }
}
