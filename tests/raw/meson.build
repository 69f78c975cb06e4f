if arch == 'x86_64'
  custom_target(
    input: 'guest.S',
    output: 'guest',
    command: [
      cc.cmd_array(),
      ['-nostdlib', '-static', '-no-pie', '-Wl,--build-id=none', '-o', '@OUTPUT@', '@INPUT@'],
    ],
    build_by_default: true,
  )
endif
