virtio = declare_dependency(
  link_with: static_library(
    'virtio',
    'balloon.c',
    'blk.c',
    'device.c',
    'fs.c',
    'layer.c',
    'mmio.c',
    'queue.c',
    'span.c',
    'vhost_user.c',
    'vsock.c',
    'vsock_connection.c',
    dependencies: base,
  ),
  dependencies: [base, fuse, threads],
)
