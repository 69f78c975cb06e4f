#include "image/dpkg.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

#define DATABASE_FILE_MAX (256 * MIB)
#define WORD_ENDS " ,|(:\n"
#define ALIKE_LETTERS 4

const char *dpkg_field(const struct package *package, const char *name)
{
    size_t length = strlen(name);
    for (const char *line = package->stanza; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (strncmp(line, name, length) == 0 && line[length] == ':')
            return line + length + 1 + strspn(line + length + 1, " ");
    }
    return "";
}

static char *copy_word(const char *text)
{
    return strndup(text, strcspn(text, WORD_ENDS));
}

/* The field is "WANTED FLAG STATE". Pending triggers leave a package usable. */
static bool is_installed(const struct package *package)
{
    const char *field = dpkg_field(package, "Status");
    const char *space = memrchr(field, ' ', strcspn(field, "\n"));
    return space && (text_starts_with(space, " installed") || text_starts_with(space, " triggers"));
}

static int split_status(struct dpkg *dpkg, struct error *err)
{
    AUTO_BUFFER struct buffer list = {0};
    for (char *at = dpkg->status.data; at && *at;) {
        struct package package = {.stanza = at};
        if ((at = strstr(at, "\n\n"))) {
            at[1] = '\0';
            at += 2;
        }
        if (is_installed(&package))
            buffer_add(&list, &package, sizeof package);
    }
    dpkg->count = list.size / sizeof *dpkg->packages;
    dpkg->packages = take_pointer(&list.data);
    for (size_t i = 0; i < dpkg->count && !list.failed; i++) {
        struct package *package = &dpkg->packages[i];
        package->name = copy_word(dpkg_field(package, "Package"));
        package->architecture = copy_word(dpkg_field(package, "Architecture"));
        list.failed = !package->name || !package->architecture;
    }
    return list.failed ? fail_memory(err) : 0;
}

static int index_package(struct dpkg *dpkg, struct package *package, struct error *err)
{
    for (const char *at = dpkg_field(package, "Provides"); *at && *at != '\n';) {
        struct path name = path_format("%.*s", (int)strcspn(at, WORD_ENDS), at);
        if (map_put(&dpkg->by_provided, name.text, package, err) < 0)
            return -1;
        at += strcspn(at, ",\n");
        at += strspn(at, ", ");
    }
    return map_put(&dpkg->by_name, package->name, package, err);
}

/* The machine's own architecture is that of dpkg itself. */
static int index_packages(struct dpkg *dpkg, struct error *err)
{
    const char *own = "";
    for (size_t i = 0; i < dpkg->count; i++)
        if (strcmp(dpkg->packages[i].name, "dpkg") == 0)
            own = dpkg->packages[i].architecture;
    for (size_t i = 0; i < dpkg->count; i++) {
        struct package *package = &dpkg->packages[i];
        if ((strcmp(package->architecture, own) == 0 ||
             strcmp(package->architecture, "all") == 0) &&
            index_package(dpkg, package, err) < 0)
            return -1;
    }
    return 0;
}

int dpkg_open(struct dpkg **out, cJSON *stamps, struct error *err)
{
    stamps_add_file(stamps, DPKG_FOLDER "/status");
    struct dpkg *dpkg = *out = calloc(1, sizeof *dpkg);
    if (!dpkg)
        return fail_memory(err);
    if (file_read(AT_FDCWD, DPKG_FOLDER "/status", DATABASE_FILE_MAX, &dpkg->status, err) == 0)
        return split_status(dpkg, err) < 0 ? -1 : index_packages(dpkg, err);
    dpkg_close(take_pointer(out));
    return err->code == ENOENT ? 0 : -1;
}

void dpkg_close(struct dpkg *dpkg)
{
    if (!dpkg)
        return;
    for (size_t i = 0; i < dpkg->count; i++) {
        free(dpkg->packages[i].name);
        free(dpkg->packages[i].architecture);
        buffer_free(&dpkg->packages[i].files);
    }
    free(dpkg->packages);
    buffer_free(&dpkg->status);
    map_free(&dpkg->by_name);
    map_free(&dpkg->by_provided);
    free(dpkg);
}

struct path dpkg_info_path(const struct package *package, const char *kind)
{
    bool is_qualified = text_starts_with(dpkg_field(package, "Multi-Arch"), "same");
    return path_format(DPKG_FOLDER "/info/%s%s%s.%s", package->name, is_qualified ? ":" : "",
                       is_qualified ? package->architecture : "", kind);
}

const char *dpkg_files(struct package *package)
{
    struct error ignored; /* dpkg too takes a package with no list to have no files */
    if (package->files.size == 0) {
        buffer_add_text(&package->files, "\n");
        (void)file_read(AT_FDCWD, dpkg_info_path(package, "list").text, DATABASE_FILE_MAX,
                        &package->files, &ignored);
    }
    return buffer_text(&package->files);
}

struct package *dpkg_named(struct dpkg *dpkg, const char *name)
{
    struct package *package = dpkg ? map_get(&dpkg->by_name, name) : NULL;
    return package || !dpkg ? package : map_get(&dpkg->by_provided, name);
}

/* Reading every list is slow on a cold disk, so the likely owners go first. */
static int unlikeliness(const struct package *package, const char *name)
{
    if (package->files.size > 0)
        return 0;
    return strncmp(package->name, name, min_u64(strlen(name), ALIKE_LETTERS)) == 0 ? 1 : 2;
}

struct package *dpkg_owner(struct dpkg *dpkg, const char *real)
{
    bool in_usr = path_is_within(real, "/usr");
    if (!dpkg || path_is_within(real, "/usr/local") ||
        !(in_usr || path_is_within(real, "/opt") || path_is_within(real, "/bin") ||
          path_is_within(real, "/sbin") || text_starts_with(real, "/lib")))
        return NULL;
    /* Where /bin leads to /usr/bin, a package may list its file under either. */
    struct path line = path_format("\n%s\n", real);
    struct path unmerged = path_format("\n%s\n", real + (in_usr ? strlen("/usr") : 0));
    for (int round = 0; round <= 2; round++) {
        for (size_t i = 0; i < dpkg->count; i++) {
            struct package *package = &dpkg->packages[i];
            if (unlikeliness(package, path_name(real)) == round &&
                (strstr(dpkg_files(package), line.text) ||
                 strstr(dpkg_files(package), unmerged.text)))
                return package;
        }
    }
    return NULL;
}

struct package *dpkg_next_relation(struct dpkg *dpkg, const char **relations)
{
    struct package *chosen = NULL;
    const char *at = *relations;
    do {
        at += strspn(at, "| ");
        struct package *package =
            dpkg_named(dpkg, path_format("%.*s", (int)strcspn(at, WORD_ENDS), at).text);
        if (!chosen || (package && package->has_files && !chosen->has_files))
            chosen = package;
        at += strcspn(at, "|,\n");
    } while (*at == '|');
    *relations = *at == ',' ? at + 1 : "";
    return chosen;
}
