/* Manifests, and the comparison of two plans. The input is a manifest; after a byte 0x01 a second
 * one may follow. */
#include "fuzz.h"

#include "plan/draft.h"
#include "plan/manifest.h"
#include "plan/reach.h"

void fuzz_setup(void)
{
    scratch_enter_project();
}

static bool load(struct plan *plan, struct input text)
{
    struct error err = {0};
    plan_init(plan);
    scratch_write("manifest.json", text.data, text.size);
    if (manifest_load(plan, "manifest.json", &err) < 0 || plan_finish(plan, &err) < 0) {
        require(err.text[0]);
        return false;
    }
    require(plan->cpus >= 1 && plan->cpus <= PLAN_CPUS_MAX);
    require(plan->memory > 0 && plan->memory % PLAN_MEMORY_UNIT == 0);
    AUTO_JSON cJSON *described = plan_describe(plan);
    require(described);
    return true;
}

void fuzz_one(struct input *in)
{
    AUTO_PLAN_VALUES struct plan one = {0}, other = {0};
    AUTO_STRINGS struct strings excesses = {0};
    if (!load(&one, input_until(in, 1)))
        return;
    reach_excesses(&excesses, &one, &one);
    require(excesses.count == 0);
    if (in->size > 0 && load(&other, *in))
        reach_excesses(&excesses, &one, &other);
}
