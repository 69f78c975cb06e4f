mcp = declare_dependency(
  link_with: static_library(
    'mcp',
    files('call.c', 'machine.c', 'server.c', 'tool.c', 'tool_files.c', 'tool_snapshots.c',
  'tool_vm.c', 'wire.c'),
    dependencies: base,
  ),
  dependencies: [client, plan],
)
