record = declare_dependency(
  link_with: static_library(
    'record',
    'drill.c',
    'find.c',
    'log.c',
    'questions.c',
    'record.c',
    'write.c',
    dependencies: [base, uuid],
  ),
  dependencies: [kill_switch, uuid],
)
