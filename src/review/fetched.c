#include "review/fetched.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/fd.h"
#include "base/memory.h"
#include "review/print.h"

bool fetched_is(const struct review *review)
{
    return json_text(review->record.json, "fleet", NULL);
}

static enum tone tone_of(const char *line)
{
    static const enum tone tones[] = {TONE_HEADER, TONE_HUNK, TONE_ADDED, TONE_REMOVED,
                                      TONE_WARNING};
    static const char marks[] = "d@+-#";
    const char *mark = *line ? strchr(marks, *line) : NULL;
    return mark ? tones[mark - marks] : TONE_PLAIN;
}

int fetched_diff(const struct review *review, const struct arguments *arguments, struct error *err)
{
    const char *colour = arguments_value(arguments, "color");
    const char *name = arguments_has(arguments, "json")   ? RECORD_DIFF "-json"
                       : arguments_has(arguments, "stat") ? RECORD_DIFF "-stat"
                                                          : RECORD_DIFF;
    if (arguments_has(arguments, "all") || arguments->word_count > 1)
        return fail(err, "a fleet's run has only its whole patch. Leave out --all and any path");
    AUTO_CLOSE int fd = openat(review->record.dir, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 1 : fail_errno(err, "open its patch");
    FILE *file = fdopen(take_fd(&fd), "r");
    struct printer printer = printer_for(stdout, colour ? colour : "auto");
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    for (ssize_t size; file && (size = getline(&line, &capacity, file)) > 0;)
        print_line(&printer, strcmp(name, RECORD_DIFF) == 0 ? tone_of(line) : TONE_PLAIN, line,
                   (size_t)size - (line[size - 1] == '\n'));
    return !file || fclose(file) != 0 ? fail_errno(err, "read its patch") : 0;
}
