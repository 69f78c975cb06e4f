cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

# Each folder adds {'name', 'sources', 'dependencies'}.
unit_tests = []
subdir('unit/core')
subdir('unit/workspace')
subdir('unit/images')
subdir('unit/doors')
subdir('unit/agent')

foreach unit : unit_tests
  program = executable(
    'test-' + unit['name'],
    unit['sources'],
    dependencies: [cmocka] + unit['dependencies'],
  )
  test(unit['name'], program, timeout: 300)
endforeach
