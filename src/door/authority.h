/* The run's certificate authority, and the certificates that doors show to the guest.
 *
 * The authority can vouch only for declared names. Its key lives in `scant-door authority`, which
 * exits before the guest starts. A door with exact names gets one certificate for them. A door with
 * a wildcard gets an authority of its own, limited to its names, since a wildcard certificate
 * covers only one level of subdomains. The sinkhole's name stands for all, so with one neither its
 * authority nor the run's is limited. Only the guest trusts them. */
#pragma once

#include <gnutls/abstract.h>

#include "base/json.h"

/* Each of `groups`, which ends with NULL, is one door's names, separated by commas. Returns
 * {"authority": PEM, "doors": [{"certificate": PEM, "key": PEM}, ...]}. */
cJSON *authority_make(char *const *groups, struct error *err);

/* Loads what authority_make gave for `names`, which must last. Call it once. */
int authority_load(const char *certificate, const char *key, const struct strings *names,
                   struct error *err);
/* Gives GnuTLS the chain for the name that the client asks for. A thread serves one connection. */
gnutls_certificate_retrieve_function2 authority_present;
/* Reads the name that the client asked for; "" if it sent none. */
int authority_asked_name(gnutls_session_t session, char *name, size_t capacity);
