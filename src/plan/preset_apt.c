/* The preset apt: the host's sources, with the keys and the architectures that each is held to. */
#include "plan/preset_settings.h"

#include <fcntl.h>
#include <nettle/base64.h>
#include <string.h>

#include "base/digest.h"
#include "base/file.h"
#include "base/text.h"
#include "guest_protocol.h"

#define SOURCES GUEST_RUN_FOLDER "/sources.list" /* where `--tool apt` looks */
#define MIRROR_LIST "mirror+file:"
#define ARMOUR "-----BEGIN PGP PUBLIC KEY BLOCK-----"
#define ARMOUR_LINE 48 /* bytes */

static void add_armour(struct buffer *out, const struct buffer *key)
{
    buffer_add_text(out, ARMOUR "\n\n");
    for (size_t at = 0; at < key->size; at += ARMOUR_LINE) {
        char line[BASE64_ENCODE_RAW_LENGTH(ARMOUR_LINE) + 1] = "";
        base64_encode_raw(line, min_u64(ARMOUR_LINE, key->size - at),
                          (const uint8_t *)key->data + at);
        buffer_printf(out, "%s\n", line);
    }
    buffer_add_text(out, "-----END PGP PUBLIC KEY BLOCK-----\n");
}

/* Adds the guest's path of a file with this text. apt wants one source to have one path. */
static void add_key_file(struct buffer *out, struct door_guest *guest, const char *text)
{
    AUTO_BUFFER struct buffer file = {0};
    buffer_printf(&file, GUEST_RUN_FOLDER "/keys/%.16s.asc", digest_of(text, strlen(text)).hex);
    buffer_add_text(out, buffer_text(&file));
    buffer_printf(&file, "=%s", text);
    strings_set_variable(&guest->files, buffer_text(&file));
}

/* It is a key itself, with a dot for each empty line, or else a list of files and fingerprints. */
static int add_signers(struct buffer *out, struct door_guest *guest, char *value, struct error *err)
{
    AUTO_BUFFER struct buffer own = {0};
    bool is_key = strstr(value, ARMOUR) != NULL;
    const char *between = " signed-by=";
    for (char *word; (word = strsep(&value, is_key ? "\n" : "," GAPS));) {
        AUTO_BUFFER struct buffer key = {0}, text = {0};
        if (!*(word = settings_trim(word)))
            continue;
        if (is_key) {
            buffer_printf(&own, "%s\n", strcmp(word, ".") ? word : "");
            continue;
        }
        buffer_printf(out, "%s%s", between, *word == '/' ? "" : word);
        between = ",";
        if (*word == '/' && file_read(AT_FDCWD, word, SETTINGS_MAX, &key, err) < 0)
            return fail_within(err, "the key of one of apt's sources");
        if (*word == '/' && !strstr(buffer_text(&key), ARMOUR))
            add_armour(&text, &key);
        if (*word == '/')
            add_key_file(out, guest, buffer_text(text.size ? &text : &key));
    }
    if (is_key) {
        buffer_add_text(out, between);
        add_key_file(out, guest, buffer_text(&own));
    }
    return 0;
}

/* Cuts out the line, or in the newer format the paragraph, with this number. Comments go. */
static void find_entry(struct buffer *entry, char *text, unsigned long number, bool is_paragraph)
{
    unsigned long count = 0;
    bool is_inside = false;
    for (char *line; (line = strsep(&text, "\n"));) {
        if (is_paragraph && *line == '#')
            continue;
        bool is_empty = !line[strspn(line, GAPS)];
        count += !is_paragraph || (!is_empty && !is_inside);
        is_inside = !is_empty;
        if (count == number && !is_empty)
            buffer_printf(entry, "\n%.*s", (int)strcspn(line, is_paragraph ? "" : "#"), line);
    }
}

/* apt says only where a source is written, as FILE:NUMBER. */
static int add_options(struct buffer *out, struct door_guest *guest, char *place, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0}, entry = {0};
    char *colon = strrchr(place, ':');
    if (!colon)
        return 0;
    *colon = '\0';
    bool is_paragraph = strcmp(strrchr(place, '.') ? strrchr(place, '.') : "", ".sources") == 0;
    if (file_read(AT_FDCWD, place, SETTINGS_MAX, &text, err) < 0)
        return -1;
    find_entry(&entry, text.data, strtoul(colon + 1, NULL, 10), is_paragraph);
    if (strcasestr(buffer_text(&entry), is_paragraph ? "\nTrusted: yes" : "trusted=yes"))
        buffer_add_text(out, " trusted=yes");
    const char *key = is_paragraph ? "\nSigned-By:" : "signed-by=";
    char *value = entry.data ? strcasestr(entry.data, key) : NULL;
    if (!value)
        return 0;
    value += strlen(key);
    char *end = value + strcspn(value, is_paragraph ? "\n" : "]" GAPS);
    while (is_paragraph && *end && (end[1] == ' ' || end[1] == '\t'))
        end += 1 + strcspn(end + 1, "\n");
    *end = '\0';
    return add_signers(out, guest, value, err);
}

/* Of a list of mirrors, the first. `*url` may come to point into `list`. */
static int choose_mirror(char **url, struct buffer *list, struct error *err)
{
    if (!text_starts_with(*url, MIRROR_LIST))
        return 0;
    char *path = *url + strlen(MIRROR_LIST);
    for (size_t size = strlen(path); size > 1 && path[size - 1] == '/';)
        path[--size] = '\0';
    if (file_read(AT_FDCWD, path, SETTINGS_MAX, list, err) < 0)
        return -1;
    for (char *rest = list->data, *line;
         !text_starts_with(*url, "http") && (line = strsep(&rest, "\n"));)
        *url = strsep(&line, GAPS);
    return 0;
}

/* `line` is "ARCHITECTURE URL SUITE COMPONENT PLACE", with a tab between each two. apt leaves a
 * field's name in it where it has none. `sources` gets pairs: the end of a line, and its
 * architectures. */
static int add_source(struct preset_sources *found, char *line, struct strings *sources,
                      struct error *err)
{
    AUTO_BUFFER struct buffer mirrors = {0}, source = {0}, list = {0};
    char *architecture = strsep(&line, "\t"), *url = strsep(&line, "\t");
    char *suite = strsep(&line, "\t"), *component = strsep(&line, "\t");
    if (!line || choose_mirror(&url, &mirrors, err) < 0)
        return line ? -1 : 0;
    if (!text_starts_with(url, "http://") && !text_starts_with(url, "https://"))
        return 0;
    if (!strings_has(&found->urls, url))
        strings_add(&found->urls, url);
    if (add_options(&source, found->guest, line, err) < 0)
        return -1;
    buffer_add_text(&source, "] ");
    preset_split_login(url, &source, NULL);
    buffer_printf(&source, " %s %.*s", suite, (int)strcspn(component, "$"), component);
    size_t at = 0;
    while (at + 1 < sources->count && strcmp(sources->items[at], buffer_text(&source)) != 0)
        at += 2;
    if (at == sources->count) {
        strings_add(sources, buffer_text(&source));
        strings_add(sources, "");
    }
    if (sources->failed || *architecture == '$' || strcmp(architecture, "all") == 0)
        return sources->failed ? fail_memory(err) : 0;
    char **known = &sources->items[at + 1];
    buffer_printf(&list, "%s%s%s", *known, **known ? "," : "arch=", architecture);
    if (list.failed)
        return fail_memory(err);
    free(*known);
    *known = take_pointer(&list.data);
    return 0;
}

int preset_apt_sources(struct preset_sources *found, struct error *err)
{
    AUTO_BUFFER struct buffer answer = {0}, file = {0};
    AUTO_STRINGS struct strings sources = {0};
    char *argv[] = {"apt-get",
                    "indextargets",
                    "--no-release-info",
                    "--format",
                    "$(ARCHITECTURE)\t$(REPO_URI)\t$(RELEASE)\t$(COMPONENT)\t$(SOURCESENTRY)",
                    "Created-By: Packages",
                    NULL};
    if (settings_ask(argv, &answer, err) < 0)
        return fail_advise(err, "Name the mirror yourself, with --door URL");
    for (char *rest = answer.data, *line; (line = strsep(&rest, "\n"));)
        if (add_source(found, line, &sources, err) < 0)
            return -1;
    if (found->urls.count == 0)
        return fail(err, "this host's apt has no http or https source. Use --door URL");
    buffer_add_text(&file, SOURCES "=");
    for (size_t i = 0; i + 1 < sources.count; i += 2) {
        bool is_plain = !*sources.items[i + 1] && *sources.items[i] == ']';
        buffer_printf(&file, "deb%s%s%s\n", is_plain ? "" : " [", sources.items[i + 1],
                      sources.items[i] + is_plain);
    }
    strings_set_variable(&found->guest->files, buffer_text(&file));
    return file.failed ? fail_memory(err) : 0;
}
