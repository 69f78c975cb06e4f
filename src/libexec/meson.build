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

foreach name : builtin_images
  custom_target(
    output: name + '.img',
    command: [helpers['scant-image'], 'builtin', meson.project_source_root() / 'images' / name, '@OUTPUT@'],
    depend_files: builtin_image_inputs,
    build_by_default: true,
    install: true,
    install_dir: libexec_dir,
  )
endforeach
