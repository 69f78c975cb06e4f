/* One report from those of an audit's runs. Its folder has AUDIT_LIST, and a part for each subject
 * and for what that is set against; see audit/batch.h. One subject's parts are in memory at a time.
 */
#pragma once

#include "report/gather.h"

/* With "", an empty one. */
cJSON *report_merge(const char *folder, struct error *err);
