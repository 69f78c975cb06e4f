/* The vsock device. Its host ends are Unix sockets, never AF_VSOCK. It trusts no packet.
 *
 * Each declared port has a channel (base/message.h) to the process that owns the port. A message on
 * it is one byte and one stream socket. From the device, it is a connection that the guest made to
 * that port. To the device, it asks for a connection to the same port in the guest, and the socket
 * is closed if the guest refuses. Half-close passes both ways. */
#pragma once

#include "virtio/device.h"

#define VSOCK_PORTS_MAX 40
#define VSOCK_CONNECTIONS_MAX 512
#define VSOCK_DOOR_CONNECTIONS_MAX 312 /* of those, so that init's channel always has room */

/* Channel i serves port GUEST_CHANNEL_PORT + i. They are not taken. */
struct device *vsock_open(const int *channels, size_t count, struct error *err);
/* `crowded` is called when a door's channel first has no room for a connection, and again only
 * after it has had none open. */
void vsock_report_limits(struct device *device, void (*crowded)(size_t channel));
/* For making a template: leaves the guest's first packet in its queue, and calls `reached`. */
void vsock_hold(struct device *device, void (*reached)(void));
