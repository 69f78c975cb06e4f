/* A balloon device that does nothing but free page reporting: the guest names memory that it no
 * longer uses, and the host takes it back. Only for the kvm engine; QEMU has its own. */
#pragma once

#include "virtio/device.h"

struct device *balloon_open(struct error *err);
