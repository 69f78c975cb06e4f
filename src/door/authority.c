#include "door/authority.h"

#include <arpa/inet.h>
#include <gnutls/crypto.h>
#include <gnutls/x509.h>
#include <pthread.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "guest_doors.h"
#include "plan/door_url.h"

#define DAY 86400
#define VALID_DAYS 390 /* some clients refuse more than 398 */
#define SERIAL_SIZE 16
#define TRY(call)                                                                                  \
    do {                                                                                           \
        int result_ = (call);                                                                      \
        if (result_ < 0)                                                                           \
            return result_;                                                                        \
    } while (0)

enum role {
    ROLE_SERVER,
    ROLE_DOOR,
    ROLE_ROOT,
};

struct identity {
    gnutls_x509_crt_t certificate;
    gnutls_x509_privkey_t key;
};

static void identity_free(struct identity *identity)
{
    if (identity->certificate)
        gnutls_x509_crt_deinit(identity->certificate);
    if (identity->key)
        gnutls_x509_privkey_deinit(identity->key);
}
#define AUTO_IDENTITY __attribute__((cleanup(identity_free)))

static void constraints_free(gnutls_x509_name_constraints_t *constraints)
{
    if (*constraints)
        gnutls_x509_name_constraints_deinit(*constraints);
}

static int make_key(gnutls_x509_privkey_t *key)
{
    TRY(gnutls_x509_privkey_init(key));
    return gnutls_x509_privkey_generate(*key, GNUTLS_PK_ECDSA,
                                        GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP256R1), 0);
}

/* A kind of name with nothing permitted would be unconstrained, so each kind gets an entry. */
static int constrain(gnutls_x509_crt_t certificate, const struct strings *names)
{
    if (strings_has(names, GUEST_DOOR_ANY))
        return 0;
    __attribute__((cleanup(constraints_free))) gnutls_x509_name_constraints_t limits = NULL;
    TRY(gnutls_x509_name_constraints_init(&limits));
    bool has_name = false, has_address = false;
    for (size_t i = 0; i < names->count; i++) {
        char *name = names->items[i] + (door_host_is_wildcard(names->items[i]) ? 2 : 0);
        unsigned char range[8] = {[4] = 0xff, 0xff, 0xff, 0xff};
        bool is_address = inet_pton(AF_INET, name, range) == 1;
        gnutls_datum_t value = {is_address ? range : (unsigned char *)name,
                                is_address ? sizeof range : strlen(name)};
        TRY(gnutls_x509_name_constraints_add_permitted(
            limits, is_address ? GNUTLS_SAN_IPADDRESS : GNUTLS_SAN_DNSNAME, &value));
        *(is_address ? &has_address : &has_name) = true;
    }
    static unsigned char nowhere[] = "invalid", unspecified[8] = {[4] = 0xff, 0xff, 0xff, 0xff};
    if (!has_name)
        TRY(gnutls_x509_name_constraints_add_permitted(
            limits, GNUTLS_SAN_DNSNAME, &(gnutls_datum_t){nowhere, sizeof nowhere - 1}));
    if (!has_address)
        TRY(gnutls_x509_name_constraints_add_permitted(
            limits, GNUTLS_SAN_IPADDRESS, &(gnutls_datum_t){unspecified, sizeof unspecified}));
    return gnutls_x509_crt_set_name_constraints(certificate, limits, 1);
}

static int name_server(gnutls_x509_crt_t certificate, const struct strings *names)
{
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        struct in_addr address;
        bool is_address = inet_pton(AF_INET, name, &address) == 1;
        TRY(gnutls_x509_crt_set_subject_alt_name(
            certificate, is_address ? GNUTLS_SAN_IPADDRESS : GNUTLS_SAN_DNSNAME,
            is_address ? (const void *)&address : name, is_address ? sizeof address : strlen(name),
            GNUTLS_FSAN_APPEND));
    }
    return gnutls_x509_crt_set_key_purpose_oid(certificate, GNUTLS_KP_TLS_WWW_SERVER, 0);
}

static int describe(gnutls_x509_crt_t certificate, enum role role)
{
    static const char *const subjects[] = {
        [ROLE_SERVER] = "O=scant,OU=door",
        [ROLE_DOOR] = "O=scant,CN=authority of one door",
        [ROLE_ROOT] = "O=scant,CN=authority of one run",
    };
    unsigned char serial[SERIAL_SIZE];
    TRY(gnutls_rnd(GNUTLS_RND_NONCE, serial, sizeof serial));
    serial[0] = (serial[0] & 0x3f) | 0x40; /* positive, with no leading zero */
    time_t now = time(NULL);
    TRY(gnutls_x509_crt_set_version(certificate, 3));
    TRY(gnutls_x509_crt_set_serial(certificate, serial, sizeof serial));
    TRY(gnutls_x509_crt_set_dn(certificate, subjects[role], NULL));
    TRY(gnutls_x509_crt_set_activation_time(certificate, now - DAY));
    TRY(gnutls_x509_crt_set_expiration_time(certificate, now + VALID_DAYS * DAY));
    TRY(gnutls_x509_crt_set_basic_constraints(certificate, role != ROLE_SERVER, (int)role - 1));
    return gnutls_x509_crt_set_key_usage(
        certificate, role == ROLE_SERVER ? GNUTLS_KEY_DIGITAL_SIGNATURE : GNUTLS_KEY_KEY_CERT_SIGN);
}

/* Fills in the certificate of `made`, whose key is set. The root is its own issuer. */
static int issue(struct identity *made, enum role role, const struct strings *names,
                 const struct identity *issuer)
{
    unsigned char id[64];
    size_t own_size = sizeof id, issuer_size = sizeof id;
    TRY(gnutls_x509_crt_init(&made->certificate));
    gnutls_x509_crt_t certificate = made->certificate;
    TRY(gnutls_x509_crt_set_key(certificate, made->key));
    TRY(describe(certificate, role));
    TRY(role == ROLE_SERVER ? name_server(certificate, names) : constrain(certificate, names));
    TRY(gnutls_x509_crt_get_key_id(certificate, 0, id, &own_size));
    TRY(gnutls_x509_crt_set_subject_key_id(certificate, id, own_size));
    TRY(gnutls_x509_crt_get_key_id(issuer->certificate, 0, id, &issuer_size));
    TRY(gnutls_x509_crt_set_authority_key_id(certificate, id, issuer_size));
    return gnutls_x509_crt_sign2(certificate, issuer->certificate, issuer->key, GNUTLS_DIG_SHA256,
                                 0);
}

static int set_pem(cJSON *object, const char *key, gnutls_datum_t *pem)
{
    bool stored = json_set(object, key, json_bytes((char *)pem->data, pem->size));
    gnutls_free(pem->data);
    return stored ? 0 : GNUTLS_E_MEMORY_ERROR;
}

static bool has_wildcard(const struct strings *names)
{
    for (size_t i = 0; i < names->count; i++)
        if (door_host_is_wildcard(names->items[i]))
            return true;
    return strings_has(names, GUEST_DOOR_ANY);
}

static int add_names(struct strings *names, const char *group)
{
    AUTO_FREE char *copy = strdup(group);
    for (char *rest = copy, *name; (name = strsep(&rest, ","));)
        if (!strings_has(names, name))
            strings_add(names, name);
    return !copy || names->failed ? GNUTLS_E_MEMORY_ERROR : 0;
}

static int add_door(cJSON *doors, const char *group, const struct identity *root)
{
    AUTO_STRINGS struct strings names = {0};
    AUTO_IDENTITY struct identity door = {0};
    gnutls_datum_t pem;
    cJSON *item = cJSON_CreateObject();
    if (!cJSON_AddItemToArray(doors, item))
        return GNUTLS_E_MEMORY_ERROR;
    TRY(add_names(&names, group));
    TRY(make_key(&door.key));
    TRY(issue(&door, has_wildcard(&names) ? ROLE_DOOR : ROLE_SERVER, &names, root));
    TRY(gnutls_x509_crt_export2(door.certificate, GNUTLS_X509_FMT_PEM, &pem));
    TRY(set_pem(item, "certificate", &pem));
    TRY(gnutls_x509_privkey_export2(door.key, GNUTLS_X509_FMT_PEM, &pem));
    return set_pem(item, "key", &pem);
}

static int make_all(cJSON *json, char *const *groups)
{
    AUTO_STRINGS struct strings names = {0};
    AUTO_IDENTITY struct identity root = {0};
    gnutls_datum_t pem;
    for (char *const *group = groups; *group; group++)
        TRY(add_names(&names, *group));
    TRY(make_key(&root.key));
    TRY(issue(&root, ROLE_ROOT, &names, &root));
    TRY(gnutls_x509_crt_export2(root.certificate, GNUTLS_X509_FMT_PEM, &pem));
    TRY(set_pem(json, "authority", &pem));
    cJSON *doors = cJSON_AddArrayToObject(json, "doors");
    for (char *const *group = groups; *group; group++)
        TRY(add_door(doors, *group, &root));
    return 0;
}

cJSON *authority_make(char *const *groups, struct error *err)
{
    AUTO_JSON cJSON *json = cJSON_CreateObject();
    int result = make_all(json, groups);
    if (result >= 0)
        return take_pointer(&json);
    error_set(err, "make the run's certificates: %s", gnutls_strerror(result));
    return NULL;
}

static struct {
    const struct strings *names;
    struct identity given;
    gnutls_pcert_st shown;            /* given.certificate, as GnuTLS sends it */
    gnutls_x509_privkey_t server_key; /* given.key, unless that is an authority's */
    gnutls_privkey_t signer;          /* server_key, as GnuTLS signs with it */
    pthread_key_t chain;              /* a thread's own certificate, followed by `shown` */
} own;

static void chain_free(void *chain)
{
    gnutls_pcert_deinit(chain);
    free(chain);
}

static int load(const char *certificate, const char *key)
{
    gnutls_datum_t public = {(unsigned char *)certificate, strlen(certificate)};
    gnutls_datum_t private = {(unsigned char *)key, strlen(key)};
    TRY(gnutls_x509_crt_init(&own.given.certificate));
    TRY(gnutls_x509_crt_import(own.given.certificate, &public, GNUTLS_X509_FMT_PEM));
    TRY(gnutls_x509_privkey_init(&own.given.key));
    TRY(gnutls_x509_privkey_import(own.given.key, &private, GNUTLS_X509_FMT_PEM));
    TRY(gnutls_pcert_import_x509(&own.shown, own.given.certificate, 0));
    own.server_key = own.given.key;
    if (has_wildcard(own.names))
        TRY(make_key(&own.server_key));
    TRY(gnutls_privkey_init(&own.signer));
    TRY(gnutls_privkey_import_x509(own.signer, own.server_key, 0));
    return pthread_key_create(&own.chain, chain_free) ? GNUTLS_E_MEMORY_ERROR : 0;
}

int authority_load(const char *certificate, const char *key, const struct strings *names,
                   struct error *err)
{
    own.names = names;
    int result = load(certificate, key);
    return result < 0 ? fail(err, "load the door's certificate: %s", gnutls_strerror(result)) : 0;
}

int authority_asked_name(gnutls_session_t session, char *name, size_t capacity)
{
    char sent[DOOR_HOST_SIZE];
    size_t size = sizeof sent;
    unsigned type;
    int result = gnutls_server_name_get(session, sent, &size, &type, 0);
    struct door_endpoint parsed = {0};
    if (result != GNUTLS_E_REQUESTED_DATA_NOT_AVAILABLE &&
        (result < 0 || door_endpoint_parse(&parsed, sent, size, 1, &(struct error){0}) < 0))
        return -1;
    text_copy(name, capacity, parsed.host);
    return 0;
}

static gnutls_pcert_st *make_chain(gnutls_session_t session)
{
    char name[DOOR_HOST_SIZE] = "";
    struct strings asked = {.items = (char *[]){name}, .count = 1};
    authority_asked_name(session, name, sizeof name);
    bool declared = name[0] && strings_has(own.names, GUEST_DOOR_ANY);
    for (size_t i = 0; i < own.names->count; i++)
        declared = declared || door_host_covers(own.names->items[i], name);
    struct identity server = {.key = own.server_key};
    gnutls_pcert_st *chain = calloc(2, sizeof *chain);
    if (chain && issue(&server, ROLE_SERVER, declared ? &asked : own.names, &own.given) >= 0 &&
        gnutls_pcert_import_x509(chain, server.certificate, 0) >= 0)
        chain[1] = own.shown;
    else
        free(take_pointer(&chain));
    identity_free(&(struct identity){.certificate = server.certificate});
    return chain;
}

int authority_present(gnutls_session_t session, const gnutls_datum_t *authorities,
                      int authority_count, const gnutls_pk_algorithm_t *algorithms,
                      int algorithm_count, gnutls_pcert_st **chain, unsigned *length,
                      gnutls_privkey_t *key)
{
    (void)authorities, (void)authority_count, (void)algorithms, (void)algorithm_count;
    *key = own.signer;
    *chain = &own.shown;
    *length = 1;
    if (!has_wildcard(own.names))
        return 0;
    *length = 2;
    if (!(*chain = pthread_getspecific(own.chain)) && (*chain = make_chain(session)))
        pthread_setspecific(own.chain, *chain);
    return *chain ? 0 : -1;
}
