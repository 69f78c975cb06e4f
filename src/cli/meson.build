# In the order of `scant --help`. Each has a file of its name.
cli_commands = ['run', 'audit', 'report', 'accept', 'agent', 'attach', 'start', 'exec', 'cp', 'mcp', 'serve', 'fleet']
cli_commands += ['snapshot', 'fork', 'rollback']
cli_commands += ['sync', 'diff', 'apply', 'discard', 'reach', 'door', 'image']
cli_commands += ['ps', 'kill', 'rm', 'renew', 'log', 'verify', 'halt', 'resume', 'drill', 'doctor']
cli_commands += ['complete', 'manual']

cli_sources = fleet_option_sources + report_shared_sources + review_option_sources + files(
  'image_list.c',
  'interact.c',
  'launch.c',
  'main.c',
  'order.c',
  'reach_print.c',
)
command_names = []
foreach name : cli_commands
  cli_sources += files(name + '.c')
  command_names += 'command_' + name
endforeach
cli_sources += configure_file(
  input: 'commands.c.in',
  output: 'commands.c',
  configuration: {
    'NAMES': ', '.join(command_names),
    'ADDRESSES': '&' + ', &'.join(command_names),
  },
)
