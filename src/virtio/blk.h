/* The block device, over a layer. It trusts no request. */
#pragma once

#include "virtio/device.h"
#include "virtio/layer.h"

/* Does not take the layer. */
struct device *blk_open(struct layer *layer, struct error *err);
