reach = declare_dependency(
  link_with: static_library(
    'reach',
    'files.c',
    dependencies: base,
  ),
  dependencies: [supervisor, stage],
)
