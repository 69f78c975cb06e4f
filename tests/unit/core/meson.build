unit_tests += [
  {'name': 'blk', 'sources': files('driver.c', 'test_blk.c'), 'dependencies': [virtio]},
  {'name': 'jail', 'sources': files('test_jail.c'), 'dependencies': [jail]},
  {'name': 'loop', 'sources': files('test_loop.c'), 'dependencies': [base]},
  {'name': 'text', 'sources': files('test_text.c'), 'dependencies': [run]},
  {'name': 'vsock', 'sources': files('driver.c', 'test_vsock.c'), 'dependencies': [virtio]},
]

shared_module('saboteur', 'saboteur.c', name_prefix: '', override_options: ['b_sanitize=none'])
