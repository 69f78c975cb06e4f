record = declare_dependency(
  link_with: static_library(
    'record',
    'drill.c',
    'find.c',
    'index.c',
    'kept.c',
    'log.c',
    'questions.c',
    'record.c',
    'sealed.c',
    'write.c',
    dependencies: [base, uuid],
  ),
  dependencies: [kill_switch, uuid],
)
