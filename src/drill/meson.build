drill = declare_dependency(
  link_with: static_library(
    'drill',
    'apart.c',
    'checkup.c',
    'host_facts.c',
    'observe.c',
    'scenarios.c',
    'schedule.c',
    'sink.c',
    'trial.c',
    'trial_check.c',
    'trial_pull.c',
    dependencies: base,
  ),
  dependencies: [engine, record],
)
