workspace_client = declare_dependency(
  link_with: static_library('workspace-client', 'client.c', dependencies: [cmocka, fuse, review]),
  dependencies: [fuse, review],
)
foreach name : ['follow', 'fuse', 'hidden', 'property', 'stage']
  unit_tests += {
    'name': 'workspace-' + name,
    'sources': files('test_@0@.c'.format(name)),
    'dependencies': [workspace_client],
  }
endforeach
unit_tests += {
  'name': 'workspace-slow',
  'sources': files('../core/driver.c', 'test_slow.c'),
  'dependencies': [workspace_client, virtio],
}
