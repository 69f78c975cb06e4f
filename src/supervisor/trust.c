#include "supervisor/trust.h"

#include <endian.h>
#include <fcntl.h>
#include <nettle/base64.h>
#include <nettle/sha1.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/digest.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/paths.h"

#define APT_PATH GUEST_RUN_FOLDER "/apt.conf"
#define HOST_CAS_MAX (GUEST_FRAME_MAX / 2)
#define BEGIN "-----BEGIN CERTIFICATE-----"
#define END "-----END CERTIFICATE-----"

static const char *const variables[] = {
    "SSL_CERT_FILE",     "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT",
    "CARGO_HTTP_CAINFO", "GIT_SSL_CAINFO", "AWS_CA_BUNDLE",       "DENO_CERT",
};

/* Java's key store, in its first format: the only one that takes a certificate with no ASN.1 around
 * it. */
struct java_store {
    struct buffer entries;
    uint32_t count;
};

static void add_number(struct buffer *out, uint32_t number)
{
    buffer_add(out, &(uint32_t){htobe32(number)}, sizeof number);
}

static void add_name(struct buffer *out, const char *name)
{
    buffer_printf(out, "%c%c%s", 0, (int)strlen(name), name);
}

static void add_to_java(struct java_store *store, const char *base64, size_t size)
{
    struct base64_decode_ctx decoder;
    size_t der_size = BASE64_DECODE_LENGTH(size);
    AUTO_FREE uint8_t *der = malloc(der_size);
    char alias[32];
    base64_decode_init(&decoder);
    if (!der || !base64_decode_update(&decoder, &der_size, der, size, base64))
        return;
    snprintf(alias, sizeof alias, "scant-%u", store->count++);
    add_number(&store->entries, 2); /* a trusted certificate */
    add_name(&store->entries, alias);
    buffer_add(&store->entries, &(uint64_t){0}, sizeof(uint64_t)); /* its date */
    add_name(&store->entries, "X.509");
    add_number(&store->entries, (uint32_t)der_size);
    buffer_add(&store->entries, der, der_size);
}

/* It ends with a digest of Java's usual password in UTF-16, a fixed phrase, and all before. */
static int send_java_store(const struct host *host, const struct java_store *store,
                           struct error *err)
{
    static const char key[] = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite";
    AUTO_BUFFER struct buffer file = {0};
    struct sha1_ctx hash;
    uint8_t digest[SHA1_DIGEST_SIZE];
    add_number(&file, 0xfeedfeed);
    add_number(&file, 2);
    add_number(&file, store->count);
    buffer_add(&file, store->entries.data, store->entries.size);
    sha1_init(&hash);
    sha1_update(&hash, sizeof key - 1, (const uint8_t *)key);
    sha1_update(&hash, file.size, (const uint8_t *)buffer_text(&file));
    DIGEST_RAW(sha1_digest, &hash, digest);
    buffer_add(&file, digest, sizeof digest);
    if (file.failed || store->entries.failed)
        return fail_memory(err);
    return host_send_file(host, GUEST_JAVA_CAS, (struct guest_file){0644}, file.data, file.size,
                          err);
}

/* Only the certificates: the host's file could hold a private key too. */
static int send_bundles(const struct host *host, const char *text, struct error *err)
{
    AUTO_BUFFER struct buffer bundle = {0};
    struct java_store java = {0};
    for (const char *at = text, *stop; (at = strstr(at, BEGIN)) && (stop = strstr(at, END));
         at = stop) {
        buffer_printf(&bundle, "%.*s" END "\n", (int)(stop - at), at);
        if (stop > at + strlen(BEGIN))
            add_to_java(&java, at + strlen(BEGIN), (size_t)(stop - at) - strlen(BEGIN));
    }
    int result = bundle.failed ? fail_memory(err) : send_java_store(host, &java, err);
    buffer_free(&java.entries);
    return result < 0 ? -1 : host_send_text(host, GUEST_CAS, 0, buffer_text(&bundle), err);
}

/* update-ca-certificates writes the store anew, and finds the CA again by the link. */
static int send_to_system(const struct host *host, const char *authority, struct error *err)
{
    for (const char *const *path = paths_ca_bundles; *path; path++)
        if (host_send_text(host, *path, GUEST_FILE_APPEND | GUEST_FILE_IF_PRESENT, authority, err) <
            0)
            return -1;
    struct guest_file link = {S_IFLNK | 0777, 0, GUEST_FILE_IF_MISSING};
    return host_send_file(host, "/usr/local/share/ca-certificates/scant.crt", link, GUEST_CAS,
                          strlen(GUEST_CAS), err);
}

int trust_send(const struct host *host, const char *authority, const char *more,
               struct strings *environment, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_add_text(&text, authority);
    if (more)
        (void)file_read(AT_FDCWD, more, HOST_CAS_MAX, &text, err);
    for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
        char assignment[64];
        snprintf(assignment, sizeof assignment, "%s=" GUEST_CAS, variables[i]);
        strings_set_variable(environment, assignment);
    }
    strings_set_variable(environment, "APT_CONFIG=" APT_PATH);
    if (send_bundles(host, buffer_text(&text), err) < 0 || send_to_system(host, authority, err) < 0)
        return -1;
    return host_send_text(host, APT_PATH, 0, "Acquire::https::CAInfo \"" GUEST_CAS "\";\n", err);
}
