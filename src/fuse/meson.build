fuse = declare_dependency(
  link_with: static_library('fuse', 'files.c', 'names.c', 'server.c', 'shares.c', dependencies: stage),
  dependencies: stage,
)
