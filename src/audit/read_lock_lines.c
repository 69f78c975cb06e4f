/* Tools write these files in one layout. What strays from it is refused, since it could hide a
 * package from this reader and not from theirs. */
#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "audit/read.h"
#include "base/digest.h"
#include "base/memory.h"
#include "base/text.h"

#define GAPS " \t\r"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

static bool matches(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

static char *trim(char *text)
{
    for (size_t size = strlen(text); size > 0 && strchr(GAPS, text[size - 1]);)
        text[--size] = '\0';
    return text + strspn(text, GAPS);
}

static void remove_all(char *text, const char *letters)
{
    char *to = text;
    for (; *text; text++)
        if (!strchr(letters, *text))
            *to++ = *text;
    *to = '\0';
}

static int refuse_line(int line, struct error *err)
{
    return fail(err, "line %d is not as its tool writes it. Have the tool write the file again",
                line);
}

struct package {
    int line; /* 0 while there is none */
    char *name, *version, *source, *hash;
    struct sha256_ctx files;
};

static void add_toml_package(cJSON *list, struct package *package, bool is_cargo)
{
    AUTO_BUFFER struct buffer version = {0};
    const char *source = package->source ? package->source : "";
    bool is_own =
        is_cargo ? !*source : matches("@({@(editable|virtual|directory)=*|directory)", source);
    bool is_listed =
        is_cargo ? matches("@(registry+*/crates.io-index|sparse+https://index.crates.io/)", source)
                 : matches("@(|{registry=*|legacy)", source);
    buffer_printf(&version, "%s%s",
                  is_cargo ? "@" : "==", package->version ? package->version : "");
    if (package->line && !is_own)
        read_add_locked(list,
                        (struct locked){is_cargo ? "crates" : "pypi",
                                        package->name ? package->name : "", buffer_text(&version),
                                        package->line, NULL, digest_finish(&package->files).hex,
                                        is_listed ? NULL : READ_ELSEWHERE});
    *package = (struct package){0};
    sha256_init(&package->files);
}

static void note_hashes(struct package *package, const char *line)
{
    for (const char *at = line; (at = strstr(at, "sha256:"));) {
        size_t size = strcspn(at, ",}]" GAPS);
        sha256_update(&package->files, size, (const uint8_t *)at);
        at += size;
    }
}

static void take_key(struct package *package, const char *table, char *line)
{
    char *value = strchr(line, '=');
    if (!value)
        return;
    *value++ = '\0';
    bool is_own = strcmp(table, "[[package]]") == 0;
    if (is_own && strcmp(line, "name") == 0)
        package->name = value;
    else if (is_own && strcmp(line, "version") == 0)
        package->version = value;
    else if (is_own ? strcmp(line, "source") == 0
                    : matches("\\[package.source]", table) && strcmp(line, "type") == 0)
        package->source = value;
    if (matches("@(checksum|source)", line) || matches("\\[package.source]", table))
        sha256_update(&package->files, strlen(value), (const uint8_t *)value);
}

/* Those of uv, Poetry and Cargo. */
int read_toml_lock(char *text, cJSON *list, struct error *err)
{
    bool is_python = strstr(text, "requires-python") || strstr(text, "python-versions");
    const char *table = "";
    struct package package = {0};
    add_toml_package(list, &package, false);
    if (!strstr(text, "package") || strstr(text, "[project]") || strstr(text, "[dependencies]") ||
        strstr(text, "[tool."))
        return fail(err,
                    "it is no lockfile that scant knows. Name uv.lock, poetry.lock or Cargo.lock");
    int number = 0;
    for (char *line; number++, (line = strsep(&text, "\n"));) {
        bool is_text = matches("*([ \t])description*([ \t])=*", line);
        if (*trim(line) != '#' && !is_text && (strstr(line, "\"\"\"") || strstr(line, "\'\'\'")))
            return refuse_line(number, err);
        remove_all(line, "\"'" GAPS);
        if (matches("description=*", line) || *line == '#')
            continue;
        if (*line == '[')
            line[strcspn(line, "#")] = '\0';
        if (matches("@([[]*[\\\\]*|[[][[]packages[]][]])", line) ||
            (!*table && matches("@(package[=.]*|*([!=])\\\\*)", line)))
            return refuse_line(number, err);
        if (strcmp(line, "[[package]]") == 0) {
            add_toml_package(list, &package, !is_python);
            package.line = number + 1; /* that of its name */
        }
        note_hashes(&package, line);
        if (*line == '[')
            table = line;
        else
            take_key(&package, table, line);
    }
    add_toml_package(list, &package, !is_python);
    return 0;
}

static void add_yarn_package(cJSON *list, struct package *package)
{
    char *name = package->name, *range = name && *name ? strchrnul(name + 1, '@') : NULL;
    if (range && text_starts_with(range, "@npm:") && range[strlen("@npm:")])
        range = strchrnul((name = range + strlen("@npm:")) + 1, '@');
    if (range && (package->source || !matches("@@(file|link):*", range))) {
        *range = '\0';
        read_add_npm(list, name, package->version ? package->version : "", package->line,
                     package->hash, package->source);
    }
    *package = (struct package){0};
}

/* Yarn reads on after a value, and a later pair would take the place of an earlier one. */
static size_t count_words(const char *line)
{
    size_t count = 0;
    for (; *(line += strspn(line, ":," GAPS)); count++) {
        if (*line != '"') {
            line += strcspn(line, ":,\"" GAPS);
            continue;
        }
        for (line++; *line && *line != '"'; line++)
            line += *line == '\\' && line[1];
        line += *line == '"';
    }
    return count;
}

int read_old_yarn(char *text, cJSON *list, struct error *err)
{
    struct package package = {0};
    int number = 0;
    bool is_in_list = false;
    for (char *line; number++, (line = strsep(&text, "\n"));) {
        size_t indent = strspn(line, " ");
        line = trim(line);
        if (indent > 0 && *line != '#' && count_words(line) > 2)
            return refuse_line(number, err);
        remove_all(line, "\"");
        if (!*line || *line == '#' || (indent >= 4 && is_in_list))
            continue;
        is_in_list = indent == 2 && matches("*:", line);
        if (indent == 0 ? !matches("*:", line) : indent != 2 || !package.name)
            return refuse_line(number, err);
        if (indent == 0) {
            add_yarn_package(list, &package);
            package = (struct package){number, strsep(&line, ",")};
            continue;
        }
        const char *key = strsep(&line, " ");
        char **field = matches("version?(:)", key)     ? &package.version
                       : matches("resolved?(:)", key)  ? &package.source
                       : matches("integrity?(:)", key) ? &package.hash
                                                       : NULL;
        if (field && line)
            *field = trim(line);
    }
    add_yarn_package(list, &package);
    return 0;
}

static int add_requirement(cJSON *list, char *line, int number, struct error *err)
{
    struct package package = {0};
    sha256_init(&package.files);
    note_hashes(&package, line);
    size_t length = isalnum((unsigned char)*line) ? strspn(line, NAME_LETTERS) : 0;
    if (matches("--@(require-hashes|pre|prefer-binary)", line) ||
        (matches("--@(hash|only-binary|no-binary)[ =]*", line) &&
         !strpbrk(trim(line + strcspn(line, " =") + 1), GAPS)) ||
        matches("?(@(-e|--editable)+([ =])).?(/)?([[]*[]])", line))
        return 0;
    if (matches("@([-./]*|*://*|*.@(whl|tar.gz|zip))", line)) {
        read_add_locked(
            list, (struct locked){
                      "pypi", line, "", number,
                      .problem = "scant audits only the lines that name a package of the index"});
        return 0;
    }
    char *options = strstr(line, " --");
    if (options)
        *options = '\0';
    line[strcspn(line, ";")] = '\0';
    char *rest = line + length + strspn(line + length, GAPS);
    if (length == 0 || (*rest && !strchr("[(=<>!~", *rest)))
        return fail(err,
                    "line %d is no requirement, and the file is no lockfile of npm, pnpm, Yarn, "
                    "uv, Poetry or Cargo",
                    number);
    remove_all(line, "()" GAPS);
    for (size_t i = 0; i < length; i++)
        line[i] = strchr("._", line[i]) ? '-' : (char)tolower(line[i]);
    read_add_locked(
        list, (struct locked){"pypi", line, "", number, NULL, digest_finish(&package.files).hex});
    return 0;
}

static bool names_other_encoding(const char *comment)
{
    for (const char *at = comment; (at = strstr(at, "coding"));) {
        at += strlen("coding");
        if (*at != ':' && *at != '=')
            continue;
        char name[8];
        at += 1 + strspn(at + 1, GAPS);
        text_copy(name, min_u64(sizeof name, strspn(at, NAME_LETTERS) + 1), at);
        if (fnmatch("@(utf?([-_])8|ascii)", name, FNM_EXTMATCH | FNM_CASEFOLD) != 0)
            return true;
    }
    return false;
}

int read_check_encoding(const char *text, struct error *err)
{
    for (int number = 1; number <= 2 && *text; number++) {
        AUTO_FREE char *line = strndup(text, strcspn(text, "\n"));
        if (!line)
            return fail_memory(err);
        if (*line == '#' && names_other_encoding(line))
            return fail(err, "line %d has pip read it in another encoding than UTF-8. Remove that",
                        number);
        text += strlen(line) + (text[strlen(line)] == '\n');
    }
    return 0;
}

int read_requirements(char *text, cJSON *list, struct error *err)
{
    AUTO_BUFFER struct buffer whole = {0};
    int number = 0, first = 0;
    if (strpbrk(text, "\v\f\x1c\x1d\x1e") || strstr(text, "\xc2\x85") ||
        strstr(text, "\xe2\x80\xa8") || strstr(text, "\xe2\x80\xa9"))
        return fail(err, "it has an unseen character at which pip ends a line. Remove that");
    for (char *line; number++, (line = strsep(&text, "\n"));) {
        bool goes_on = text && matches("*\\\\?(\r)", line);
        for (char *at = line; *at; at += *at != '\0')
            if (*at == '#' && (at == line || strchr(GAPS, at[-1])))
                *at = '\0';
        line = trim(line);
        /* pip joins lines before it looks for comments and spaces at their ends. */
        if (text && *line && goes_on != matches("*\\\\", line))
            return fail(err,
                        "line %d has a backslash with a space or a comment beside it. Remove one",
                        number);
        goes_on &= *line != '\0';
        first = whole.size ? first : number;
        buffer_printf(&whole, "%.*s ", (int)(strlen(line) - matches("*\\\\", line)), line);
        if (whole.failed)
            return fail_memory(err);
        if (goes_on)
            continue;
        if (*trim(whole.data) && add_requirement(list, trim(whole.data), first, err) < 0)
            return -1;
        buffer_resize(&whole, 0);
    }
    return 0;
}
