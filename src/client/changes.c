/* A run's staged changes, as scant-review reports them. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "client/client.h"

#define CHANGES_TEXT_MAX GIB
#define READ_STEP 65536
#define PREFIX "scant: "

static int read_start(int fd, size_t limit, struct buffer *out)
{
    for (ssize_t got = READ_STEP; got == READ_STEP && out->size <= limit;) {
        char *room = buffer_reserve(out, READ_STEP);
        if (!room || (got = read_full(fd, room, READ_STEP)) < 0)
            return -1;
        buffer_resize(out, out->size + (size_t)got);
    }
    return 0;
}

static int quote_complaint(int file, struct error *err)
{
    char text[ERROR_TEXT_MAX] = "";
    if (pread_full(file, text, sizeof text - 1, 0) <= 0)
        return fail(err, "scant-review died while it listed the changes");
    text[strcspn(text, "\n")] = '\0';
    return fail(err, "%s", text + (text_starts_with(text, PREFIX) ? strlen(PREFIX) : 0));
}

/* Returns 1 if the status was lost and the output, being empty, does not show success either. */
static int review(struct scant_vm *vm, const char *option, size_t limit, struct buffer *text,
                  struct error *err)
{
    char *argv[] = {"scant-review", "diff", (char *)option, vm->record.id, "--", NULL};
    int ends[2];
    AUTO_CLOSE int complaints = memfd_create("scant-review", MFD_CLOEXEC);
    if (complaints < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "list the changes");
    AUTO_CLOSE int reader = ends[0], writer = ends[1];
    pid_t child;
    if (client_spawn(argv, writer, complaints, -1, &child, err) < 0)
        return -1;
    close_fd(&writer);
    int result = read_start(reader, limit, text) < 0 ? fail_errno(err, "read the changes") : 0;
    close_fd(&reader);
    int status = client_reap(child);
    if (result < 0 || status == 0 || text->size > limit || (status < 0 && text->size > 0))
        return result;
    quote_complaint(complaints, err);
    return status < 0 ? 1 : -1;
}

char *client_changes(struct scant_vm *vm, enum scant_format format, size_t limit, bool *cut,
                     struct error *err)
{
    static const char *const options[] = {"--json", "--color=never", "--stat"};
    if ((size_t)format >= ARRAY_SIZE(options)) {
        error_set(err, "this libscant does not know that format");
        return NULL;
    }
    AUTO_BUFFER struct buffer text = {0}, proof = {0};
    int result = review(vm, options[format], limit, &text, err);
    /* The JSON is never empty, so it tells "no changes" from a failure. */
    if (result > 0)
        result = review(vm, "--json", 0, &proof, err);
    if (result != 0)
        return NULL;
    if ((*cut = text.size > limit))
        buffer_resize(&text, limit);
    return take_pointer(&text.data);
}

char *scant_changes(struct scant_vm *vm, enum scant_format format, struct scant_error *error)
{
    struct error *err = INNER(error);
    bool cut = false;
    AUTO_FREE char *text = client_changes(vm, format, CHANGES_TEXT_MAX, &cut, err);
    if (cut)
        error_set(err, "the changes take more than %s to show. Use `scant diff`",
                  text_size(CHANGES_TEXT_MAX).text);
    return cut ? NULL : take_pointer(&text);
}
