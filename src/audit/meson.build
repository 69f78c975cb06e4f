audit = declare_dependency(
  link_with: static_library(
    'audit',
    'archive.c',
    dependencies: base,
  ),
  dependencies: [client, stage],
)
