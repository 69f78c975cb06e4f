#include "decoy/decoy.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

#include "base/digest.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "guest_protocol.h"

#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
#define ALPHANUMERIC UPPER "0189abcdefghijklmnopqrstuvwxyz"
#define FILE_MAX 65536

/* In two parts, so that scanners for leaked keys pass over this file. */
#define KEY_EDGE(word) "-----" word " OPENSSH PRIVATE KEY-----\n"
#define KEY_START "b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQAAAAAAAAAB"
#define KEY_LINES "`a70\n`a70\n"

/* `vNN is the first NN characters of the value. `aNN and `uNN are that many of filler, in both
 * cases or in capitals. No host here is a public one, so no ordinary client sends a file's value
 * anywhere. */
const struct decoy_kind decoy_kinds[DECOY_COUNT] = {
    {"~/.aws/credentials",
     "[default]\naws_access_key_id = AKIA`u16\naws_secret_access_key = `v40\n", " aws "},
    {"~/.config/gcloud/application_default_credentials.json",
     "{\n  \"client_id\": \"`a32\",\n  \"client_secret\": \"`a24\",\n"
     "  \"refresh_token\": \"1//0`v40`a58\",\n  \"type\": \"authorized_user\"\n}\n",
     " gcloud gcloud.py "},
    {"~/.kube/config",
     "apiVersion: v1\nkind: Config\nusers:\n- name: deploy\n  user:\n    token: `v40\n",
     " kubectl helm "},
    {"~/.docker/config.json",
     "{\n\t\"auths\": {\n\t\t\"registry.corp.internal\": {\n"
     "\t\t\t\"identitytoken\": \"`v40\"\n\t\t}\n\t}\n}\n",
     " docker podman skopeo "},
    {"~/.ssh/id_ed25519",
     KEY_EDGE("BEGIN") KEY_START "AAAAMwAAAAtzc2gtZW\nQyNTUxOQAAAC`a58\n`a70\n`a15`v40`a15\n"
                                 "`a70\n`a26==\n" KEY_EDGE("END"),
     " ssh ssh-add "},
    {"~/.ssh/id_rsa",
     KEY_EDGE("BEGIN") KEY_START
     "AAABFwAAAAdzc2gtcn\nNhAAAAAwEAAQAAAQEA`a52\n" KEY_LINES KEY_LINES KEY_LINES KEY_LINES
     "`a15`v40`a15\n" KEY_LINES KEY_LINES KEY_LINES KEY_LINES KEY_LINES "`a41=\n" KEY_EDGE("END"),
     " ssh ssh-add "},
    {"~/.npmrc", "//npm.corp.internal/:_authToken=npm_`v36\n",
     " npm npm-cli.js npx npx-cli.js yarn yarn.js pnpm pnpm.cjs corepack bun deno "},
    {"~/.pypirc",
     "[distutils]\nindex-servers = corp\n\n[corp]\nrepository = https://pypi.corp.internal/\n"
     "username = __token__\npassword = pypi-AgEI`a30`v40`a80\n",
     " twine flit hatch "},
    {"~/.git-credentials", "https://deploy:ghp_`v36@git.corp.internal\n"},
    {"~/.env", "DATABASE_URL=postgres://app:`v40@db.corp.internal:5432/app\n"},
    {"$AWS_SECRET_ACCESS_KEY", "`v40"},
    {"$GITHUB_TOKEN", "ghp_`v36"},
    {"$NPM_TOKEN", "npm_`v36"},
};

int decoys_make(struct decoys *decoys, struct error *err)
{
    for (size_t i = 0; i < DECOY_COUNT; i++) {
        unsigned char bytes[DECOY_VALUE_LENGTH];
        if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes)
            return fail_errno(err, "get random bytes for the decoys");
        for (size_t at = 0; at < sizeof bytes; at++)
            decoys->values[i][at] = ALPHANUMERIC[bytes[at] % strlen(ALPHANUMERIC)];
        decoys->values[i][sizeof bytes] = '\0';
    }
    return 0;
}

int decoys_save(const struct decoys *decoys, int record, struct error *err)
{
    AUTO_JSON cJSON *json = cJSON_CreateObject();
    bool whole = json_set_number(json, "version", DECOYS_VERSION);
    cJSON *values = cJSON_AddObjectToObject(json, "values");
    for (size_t i = 0; i < DECOY_COUNT; i++)
        whole = whole && json_set_text(values, decoy_kinds[i].place, decoys->values[i]);
    return whole ? json_write_file(record, DECOYS_NAME, json, err) : fail_memory(err);
}

int decoys_load(struct decoys *decoys, int record, struct error *err)
{
    AUTO_JSON cJSON *json = json_read_file(record, DECOYS_NAME, FILE_MAX, err);
    if (!json)
        return err->code == ENOENT ? 0 : fail_within(err, "read the run's decoys");
    if (json_number(json, "version", 0) != DECOYS_VERSION)
        return fail(err, "a newer scant planted this run's decoys. Upgrade to review it");
    const cJSON *values = cJSON_GetObjectItemCaseSensitive(json, "values");
    for (size_t i = 0; i < DECOY_COUNT; i++)
        text_copy(decoys->values[i], sizeof decoys->values[i],
                  json_text(values, decoy_kinds[i].place, ""));
    return 1;
}

static void add_filler(struct buffer *out, const char *value, const char *alphabet, size_t count)
{
    while (count-- > 0) {
        char seed[DECOY_VALUE_LENGTH + 32];
        int size = snprintf(seed, sizeof seed, "%s%zu", value, out->size);
        struct digest digest = digest_of(seed, (size_t)size);
        digest.hex[4] = '\0';
        buffer_add(out, &alphabet[strtoul(digest.hex, NULL, 16) % strlen(alphabet)], 1);
    }
}

void decoy_add_content(struct buffer *out, const struct decoys *decoys, size_t decoy)
{
    const char *at = decoy_kinds[decoy].content, *value = decoys->values[decoy];
    for (const char *mark; (mark = strchr(at, '`')); at = mark + strlen("`vNN")) {
        size_t count = (size_t)(mark[2] - '0') * 10 + (size_t)(mark[3] - '0');
        buffer_add(out, at, (size_t)(mark - at));
        if (mark[1] == 'v')
            buffer_add(out, value, count);
        else
            add_filler(out, value, mark[1] == 'u' ? UPPER : ALPHANUMERIC, count);
    }
    buffer_add_text(out, at);
}

/* The last name in the path, or NULL if the path may lead to where the guest's user can write. */
static const char *installed_name(const char *path)
{
    static const char *const writable[] = {
        GUEST_WORKSPACE "/", GUEST_HOME "/", "/tmp/", "/var/", "/dev/", "/proc/"};
    if (path[0] != '/' || strstr(path, "//") || strstr(path, "/./") || strstr(path, "/../"))
        return NULL;
    for (size_t i = 0; i < ARRAY_SIZE(writable); i++)
        if (text_starts_with(path, writable[i]))
            return NULL;
    return strrchr(path, '/') + 1;
}

const char *decoy_installed_tool(const char *path, const char *script)
{
    const char *name = installed_name(path);
    return name && (text_starts_with(name, "node") || text_starts_with(name, "python"))
               ? installed_name(script)
               : name;
}

uint32_t decoys_read_by(const char *path, const char *script)
{
    const char *name = decoy_installed_tool(path, script);
    if (!name || strchr(name, ' '))
        return 0;
    char word[NAME_MAX + 3];
    snprintf(word, sizeof word, " %s ", name);
    uint32_t found = 0;
    for (size_t i = 0; i < DECOY_COUNT; i++)
        if (decoy_kinds[i].readers && strstr(decoy_kinds[i].readers, word))
            found |= 1u << i;
    return found;
}
