fuse = declare_dependency(
  link_with: static_library(
    'fuse',
    files('files.c', 'names.c', 'saved.c', 'server.c', 'shares.c'),
    dependencies: stage,
  ),
  dependencies: stage,
)
