cli_commands = ['run'] + cli_commands
cli_commands += ['ps', 'kill', 'rm', 'renew', 'log', 'verify', 'halt', 'resume', 'drill', 'doctor']

cli_sources = files('archive.c', 'main.c', 'table.c', 'unattended.c') + report_shared_sources
cli_sources += files(
  'drill/observe.c',
  'drill/scenarios.c',
  'drill/schedule.c',
  'drill/sink.c',
  'drill/trial.c',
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
