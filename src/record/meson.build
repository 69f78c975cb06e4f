record = declare_dependency(
  link_with: static_library(
    'record',
    'find.c',
    'log.c',
    'marker.c',
    'record.c',
    dependencies: [base, uuid],
  ),
  dependencies: [base, uuid],
)
