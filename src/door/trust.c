#include "door/trust.h"

#include <gnutls/x509.h>
#include <pthread.h>
#include <string.h>

#include "base/text.h"
#include "door/control.h"

#define CHAIN_MAX 16

static gnutls_x509_trust_list_t authorities;
/* Another TLS library under libcurl does its own checking, and its own caching. */
static bool on_gnutls;

static void load(void)
{
    const char *library = curl_version_info(CURLVERSION_NOW)->ssl_version;
    on_gnutls = library && text_starts_with(library, "GnuTLS");
    if (!on_gnutls || gnutls_x509_trust_list_init(&authorities, 0) < 0)
        return;
    unsigned flags = GNUTLS_TL_NO_DUPLICATES;
    if (setup->ca_file[0])
        gnutls_x509_trust_list_add_trust_file(authorities, TRUST_FILE, NULL, GNUTLS_X509_FMT_PEM,
                                              flags, 0);
    if (setup->ca_folder[0])
        gnutls_x509_trust_list_add_trust_dir(authorities, TRUST_FOLDER, NULL, GNUTLS_X509_FMT_PEM,
                                             flags, 0);
}

int trust_prepare(CURL *easy)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    const char *file = setup->ca_file[0] ? TRUST_FILE : NULL;
    const char *folder = setup->ca_folder[0] ? TRUST_FOLDER : NULL;
    /* A build of libcurl that lacks one of these has no default for it either. */
    curl_easy_setopt(easy, CURLOPT_CAPATH, on_gnutls ? NULL : folder);
    curl_easy_setopt(easy, CURLOPT_PROXY_CAPATH, folder);
    curl_easy_setopt(easy, CURLOPT_PROXY_CAINFO, file);
    bool failed = curl_easy_setopt(easy, CURLOPT_CAINFO, on_gnutls ? NULL : file) ||
                  curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, (long)!on_gnutls) ||
                  curl_easy_setopt(easy, CURLOPT_SSL_SESSIONID_CACHE, 0L) ||
                  curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    return failed ? -1 : 0;
}

struct chain {
    gnutls_x509_crt_t links[CHAIN_MAX];
    unsigned count;
};

static void chain_free(struct chain *chain)
{
    while (chain->count > 0)
        gnutls_x509_crt_deinit(chain->links[--chain->count]);
}

static int read_chain(struct chain *chain, gnutls_session_t session)
{
    unsigned count = 0;
    const gnutls_datum_t *sent = gnutls_certificate_get_peers(session, &count);
    if (!sent || count == 0 || count > CHAIN_MAX)
        return -1;
    for (unsigned i = 0; i < count; i++) {
        if (gnutls_x509_crt_init(&chain->links[i]) < 0)
            return -1;
        chain->count++;
        if (gnutls_x509_crt_import(chain->links[i], &sent[i], GNUTLS_X509_FMT_DER) < 0)
            return -1;
    }
    return 0;
}

static int verify(gnutls_session_t session, const char *host, struct error *err)
{
    __attribute__((cleanup(chain_free))) struct chain chain = {0};
    gnutls_typed_vdata_st wanted[] = {
        {GNUTLS_DT_DNS_HOSTNAME, (unsigned char *)host, 0},
        {GNUTLS_DT_KEY_PURPOSE_OID, (unsigned char *)GNUTLS_KP_TLS_WWW_SERVER, 0},
    };
    unsigned status = 0;
    gnutls_datum_t text = {0};
    if (!authorities || read_chain(&chain, session) < 0 ||
        gnutls_x509_trust_list_verify_crt2(authorities, chain.links, chain.count, wanted, 2,
                                           GNUTLS_PROFILE_TO_VFLAGS(GNUTLS_PROFILE_LOW), &status,
                                           NULL) < 0)
        return fail(err, "the server's certificate could not be checked");
    if (status == 0)
        return 0;
    gnutls_certificate_verification_status_print(status, GNUTLS_CRT_X509, &text, 0);
    error_set(err, "%s%s", text.data ? (char *)text.data : "The certificate is not trusted. ",
              status & GNUTLS_CERT_SIGNER_NOT_FOUND ? "For a private CA, add ca=FILE" : "");
    gnutls_free(text.data);
    return -1;
}

int trust_check(CURL *easy, const char *host, struct trust_memory *memory, struct error *err)
{
    const struct curl_tlssessioninfo *tls = NULL;
    if (!on_gnutls)
        return 0;
    if (curl_easy_getinfo(easy, CURLINFO_TLS_SSL_PTR, &tls) != CURLE_OK || !tls ||
        tls->backend != CURLSSLBACKEND_GNUTLS || !tls->internals)
        return fail(err, "the connection has no TLS");
    /* The client's random bytes, which the server cannot choose. */
    gnutls_datum_t id;
    gnutls_session_get_random(tls->internals, &id, NULL);
    if (memory->known && id.size == TRUST_ID_SIZE && memcmp(memory->id, id.data, id.size) == 0)
        return 0;
    if (verify(tls->internals, host, err) < 0)
        return -1;
    if ((memory->known = id.size == TRUST_ID_SIZE))
        memcpy(memory->id, id.data, id.size);
    return 0;
}
