# As `scant --help` shows them. Each command has a file of its name.
cli_groups = [
  ['Run something', ['run', 'agent', 'start', 'reach', 'image']],
  ['Audit code that you do not trust', ['audit', 'report', 'accept']],
  ['Work with a live run', ['attach', 'exec', 'cp', 'sync', 'door', 'snapshot', 'fork', 'rollback']],
  ['Review its changes', ['diff', 'apply', 'discard']],
  ['Stop it', ['kill', 'halt', 'resume', 'renew', 'drill']],
  ['Look back', ['ps', 'log', 'verify', 'rm']],
  ['Give VMs to other programs', ['mcp', 'serve', 'fleet']],
  ['Set up', ['doctor', 'complete', 'manual']],
]

cli_sources = fleet_option_sources + report_shared_sources + review_option_sources + files(
  'image_list.c',
  'interact.c',
  'launch.c',
  'main.c',
  'order.c',
  'reach_print.c',
)
command_names = []
command_headings = []
foreach group : cli_groups
  foreach name : group[1]
    cli_sources += files(name + '.c')
    command_names += 'command_' + name
    command_headings += name == group[1][0] ? '"' + group[0] + '"' : 'NULL'
  endforeach
endforeach
cli_sources += configure_file(
  input: 'commands.c.in',
  output: 'commands.c',
  configuration: {
    'NAMES': ', '.join(command_names),
    'ADDRESSES': '&' + ', &'.join(command_names),
    'HEADINGS': ', '.join(command_headings),
  },
)
