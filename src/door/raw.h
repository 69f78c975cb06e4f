/* Doors whose bytes are counted but not inspected: tcp:// and published ports. */
#pragma once

/* Takes a connection: the guest's for a raw door, or a host program's for an inward one. */
void raw_add(int fd);
