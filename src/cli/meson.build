cli_commands = ['run'] + cli_commands
cli_commands += ['ps', 'kill', 'rm', 'renew', 'log', 'verify', 'halt', 'resume', 'doctor']

cli_sources = files('main.c', 'table.c', 'unattended.c')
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
