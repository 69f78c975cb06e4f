/* Finds out, without starting a guest, whether KVM can run Linux here. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Returns the open device. The error names the cause and its remedy. */
int kvm_probe(struct error *err);

/* From the architecture's folder: NULL, or why this CPU cannot run an ordinary guest kernel. */
const char *kvm_cpu_problem(int kvm);
/* Adds what tells this CPU from one on which a saved guest would not resume. */
void kvm_cpu_identity(struct buffer *out);
