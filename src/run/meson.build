run_sources += files(
  'agent.c',
  'command.c',
  'console.c',
  'events.c',
  'filter.c',
  'finish.c',
  'foreground.c',
  'start.c',
  'streams.c',
  'switch.c',
  'switch_remote.c',
  'trigger.c',
  'warden.c',
  'watching.c',
)
run = declare_dependency(
  link_with: static_library('run', run_sources, dependencies: [base, uuid]),
  dependencies: [decoy, engine, fuse, record],
)
