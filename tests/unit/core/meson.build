unit_tests += [
  {'name': 'blk', 'sources': files('driver.c', 'test_blk.c'), 'dependencies': [virtio]},
  {'name': 'jail', 'sources': files('test_jail.c'), 'dependencies': [jail]},
  {'name': 'loop', 'sources': files('test_loop.c'), 'dependencies': [base]},
  {'name': 'text', 'sources': files('test_text.c'), 'dependencies': [engine]},
  {'name': 'vsock', 'sources': files('driver.c', 'test_vsock.c'), 'dependencies': [virtio]},
]
if arch == 'x86_64'
  unit_tests += {'name': 'policy', 'sources': files('test_policy_x86_64.c'), 'dependencies': [kvm]}
endif

shared_module('saboteur', 'saboteur.c', name_prefix: '', override_options: ['b_sanitize=none'])

manual = declare_dependency(
  compile_args: '-DMANUAL="@0@"'.format(meson.project_source_root() / 'docs/kill-switch.md'),
)
unit_tests += {'name': 'triggers', 'sources': files('test_triggers.c'), 'dependencies': [drill, manual]}
