#include "supervisor/copy.h"

#include <string.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/walk.h"
#include "guest_protocol.h"

#define SERVED_HOME "/home/user" /* which code that was written for E2B counts on */

struct copying {
    const struct host *host;
    const char *destination;
    uint64_t spent;
};

static int send_file(const struct host *host, const char *path, struct guest_file file,
                     const char *data, size_t size, struct error *err)
{
    AUTO_BUFFER struct buffer whole = {0};
    buffer_printf(&whole, "%s%s", path[0] == '~' ? host->account->home : "",
                  path + (path[0] == '~'));
    file.owner = host->account->ids.id;
    return whole.failed ? fail_memory(err)
                        : host_send_file(host, whole.data, file, data, size, err);
}

static int load_content(const struct walk_place *place, struct buffer *content, struct error *err)
{
    size_t size = (size_t)place->status->st_size;
    AUTO_CLOSE int fd = walk_open_file(place, err);
    if (fd < 0)
        return -1;
    char *room = buffer_reserve(content, size);
    ssize_t got = room ? read_full(fd, room, size) : -1;
    if (got < 0)
        return fail_errno(err, "%s", place->path);
    buffer_resize(content, (size_t)got);
    return 0;
}

static int send_place(void *context, const struct walk_place *place, struct error *err)
{
    struct copying *copying = context;
    if (plan_count_copy(place, &copying->spent, err) < 0)
        return -1;
    mode_t mode = place->status->st_mode;
    if (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode)) {
        say("--copy leaves out %s, a device, FIFO or socket", place->path);
        return WALK_GO_ON;
    }
    char target[PATH_MAX] = "";
    AUTO_BUFFER struct buffer path = {0}, content = {0};
    if ((S_ISREG(mode) && load_content(place, &content, err) < 0) ||
        (S_ISLNK(mode) && walk_read_link(place, target, err) < 0))
        return -1;
    buffer_add_text(&content, target);
    buffer_printf(&path, "%s%s%s", copying->destination, place->depth ? "/" : "", place->relative);
    if (path.failed || content.failed)
        return fail_memory(err);
    return send_file(copying->host, path.data, (struct guest_file){mode & (S_IFMT | ACCESSPERMS)},
                     buffer_text(&content), content.size, err);
}

static void add_git_setting(struct buffer *out, const char *key, const char *value)
{
    if (!*value)
        return;
    buffer_printf(out, "%s\t%s = \"", out->size ? "" : "[user]\n", key);
    for (; *value; value++)
        buffer_printf(out, "%s%c", strchr("\"\\\n", *value) ? "\\" : "",
                      *value == '\n' ? 'n' : *value);
    buffer_add_text(out, "\"\n");
}

static int send_setting(const struct host *host, const char *path, const char *text,
                        struct error *err)
{
    return send_file(host, path, (struct guest_file){.mode = 0600, .flags = GUEST_FILE_IF_MISSING},
                     text, strlen(text), err);
}

static int send_identity(const struct host *host, struct error *err)
{
    AUTO_STRINGS struct strings identity = {0};
    AUTO_BUFFER struct buffer text = {0};
    if (plan_find_identity(host->plan, &identity, err) < 0)
        return -1;
    add_git_setting(&text, "name", identity.items[0]);
    add_git_setting(&text, "email", identity.items[1]);
    return text.failed ? fail_memory(err)
           : text.size ? send_setting(host, "~/.gitconfig", text.data, err)
                       : 0;
}

int copies_send(const struct host *host, struct error *err)
{
    const struct strings *pairs = &host->plan->copies;
    struct copying copying = {host};
    bool is_usual = host->account->ids.id == 0 || strcmp(host->account->home, GUEST_HOME) == 0;
    if (!is_usual && send_file(host, "~", (struct guest_file){S_IFDIR | 0755}, "", 0, err) < 0)
        return -1;
    for (size_t i = 0; i + 1 < pairs->count; i += 2) {
        copying.destination = pairs->items[i + 1];
        if (walk_tree(pairs->items[i], send_place, &copying, err) < 0)
            return fail_within(err, "--copy");
    }
    const char *home = host->account->home;
    if (host->plan->is_served &&
        send_file(host, SERVED_HOME,
                  (struct guest_file){S_IFLNK | 0777, .flags = GUEST_FILE_IF_MISSING}, home,
                  strlen(home), err) < 0)
        return -1;
    pairs = &host->plan->settings;
    for (size_t i = 0; i + 1 < pairs->count; i += 2)
        if (send_setting(host, pairs->items[i], pairs->items[i + 1], err) < 0)
            return -1;
    return host->plan->identity ? send_identity(host, err) : 0;
}
