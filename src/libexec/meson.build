# Everything that scant finds at run time is built into this one folder.
helpers = {}
foreach program : helper_programs
  helpers += {
    program['name']: executable(
      program['name'],
      program['sources'],
      dependencies: program['dependencies'],
      install: true,
      install_dir: libexec_dir,
    ),
  }
endforeach

foreach name, inputs : builtin_images
  custom_target(
    output: name + '.img',
    input: inputs,
    command: [helpers['scant-image'], 'builtin', 'quiet', '@OUTPUT@', inputs],
    build_by_default: true,
    install: true,
    install_dir: libexec_dir,
  )
endforeach

configure_file(input: audit_recipes, output: 'recipes.sh', copy: true, install_dir: libexec_dir)

subdir('share')
