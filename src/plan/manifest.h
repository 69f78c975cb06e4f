/* Manifests: the needs as a JSON file. Each key is a row of plan_options. */
#pragma once

#include "plan/plan.h"

#define MANIFEST_VERSION 1
#define MANIFEST_SIZE_MAX (1u << 20)

/* Calls plan_set for each need in the file. */
int manifest_load(struct plan *plan, const char *path, struct error *err);
/* Each adds the needs as flags instead. Their values are not checked yet. */
int manifest_load_flags(const char *path, struct strings *flags, struct error *err);
int manifest_to_flags(const cJSON *manifest, struct strings *flags, struct error *err);
/* The manifest that holds the needs of a command line, as they were typed. */
cJSON *manifest_from_arguments(const struct arguments *arguments);
/* The JSON Schema of a manifest. */
cJSON *manifest_schema(void);
