#include "cli/image_list.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "image/store.h"

/* A damaged image is listed with its fault, so that it can be found and removed. */
static void add_row(cJSON *rows, const char *name, const char *kind, int fd,
                    const struct label *label, const struct error *fault)
{
    struct stat status = {0};
    if (fd < 0 && fault->code == ENOENT)
        return;
    /* This process's own shared lock does not stand in the way of its exclusive one. */
    bool in_use = fd >= 0 && fstat(fd, &status) == 0 && flock(fd, LOCK_EX | LOCK_NB) < 0 &&
                  errno == EWOULDBLOCK;
    cJSON *row = cJSON_CreateObject();
    json_set_text(row, "name", name);
    json_set_text(row, "kind", kind);
    json_set_number(row, "size", (double)status.st_size);
    json_set_text(row, "digest", fd < 0 ? NULL : label->digest.hex);
    json_set_text(row, "source", json_text(label->json, "source", NULL));
    json_set(row, "in_use", cJSON_CreateBool(in_use));
    json_set_text(row, "error", fd < 0 ? fault->text : NULL);
    cJSON_AddItemToArray(rows, row);
}

static int add_named(cJSON *rows, struct error *err)
{
    AUTO_STRINGS struct strings names = {0};
    if (store_list(&names, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        struct image_name name;
        AUTO_LABEL struct label label = {0};
        if (store_parse_name(names.items[i], &name, err) < 0)
            return -1;
        AUTO_CLOSE int fd = store_open(&name, &label, err);
        add_row(rows, name.text, store_is_builtin(name.text) ? "builtin" : "named", fd, &label,
                err);
    }
    return 0;
}

static int add_tools(cJSON *rows, struct error *err)
{
    AUTO_STRINGS struct strings files = {0};
    AUTO_CLOSE int folder = store_folder(STORE_TOOLS, err);
    if (folder < 0 || folder_list(folder, &files, err) < 0)
        return -1;
    strings_sort(&files);
    for (size_t i = 0; i < files.count; i++) {
        if (fnmatch("*" STORE_SUFFIX, files.items[i], 0) != 0)
            continue;
        AUTO_LABEL struct label label = {0};
        AUTO_CLOSE int fd = store_open_file(STORE_TOOLS, files.items[i], &label, err);
        add_row(rows, NULL, "tools", fd, &label, err);
    }
    return 0;
}

int image_list_print(bool as_json, struct error *err)
{
    AUTO_JSON cJSON *rows = cJSON_CreateArray();
    if (!rows)
        return fail_memory(err);
    if (add_named(rows, err) < 0 || add_tools(rows, err) < 0)
        return -1;
    if (as_json)
        return json_print(rows, err);
    int width = (int)strlen("(tools)");
    for (const cJSON *row = rows->child; row; row = row->next)
        width = (int)max_u64((uint64_t)width, strlen(json_text(row, "name", "")));
    printf("%-*s  %10s  %-6s  %s\n", width, "NAME", "SIZE", "IN USE", "SOURCE");
    for (const cJSON *row = rows->child; row; row = row->next) {
        const char *source = json_text(row, "error", json_text(row, "source", ""));
        AUTO_BUFFER struct buffer shown = {0};
        text_escape(&shown, source, strlen(source));
        printf("%-*s  %10s  %-6s  %s\n", width, json_text(row, "name", "(tools)"),
               text_size((uint64_t)json_number(row, "size", 0)).text,
               json_flag(row, "in_use") ? "yes" : "", buffer_text(&shown));
    }
    return 0;
}
