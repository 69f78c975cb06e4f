reach = declare_dependency(
  link_with: static_library(
    'reach',
    'files.c',
    'history.c',
    'used.c',
    dependencies: base,
  ),
  dependencies: [supervisor, stage],
)
