record = declare_dependency(
  link_with: static_library(
    'record',
    'drill.c',
    'find.c',
    'halt.c',
    'log.c',
    'marker.c',
    'record.c',
    dependencies: [base, uuid],
  ),
  dependencies: [base, uuid],
)
