unit_tests += [
  {'name': 'door-plan', 'sources': files('test_plan.c'), 'dependencies': [plan]},
  {'name': 'door-request', 'sources': files('test_request.c'), 'dependencies': [door_core]},
  {'name': 'door-scrub', 'sources': files('test_scrub.c'), 'dependencies': [door_core]},
  {
    'name': 'door-resolver',
    'sources': files('test_resolver.c', '../../../guest/init/resolver.c'),
    'dependencies': [base],
  },
]

executable('door-host', 'door_host.c', door_module_sources, dependencies: [plan, decoy, jail, record])
# Like scant, it looks for the helpers under src/libexec beside itself.
run_command('ln', '-sfn', '../../../src', meson.current_build_dir() / 'src', check: true)
