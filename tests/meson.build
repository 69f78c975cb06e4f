cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

# Version 2 deprecates assertions for which version 1 has no replacement.
cmocka = declare_dependency(
  dependencies: cmocka,
  compile_args: '-DCMOCKA_DISABLE_DEPRECATION_WARNINGS',
)

# Each folder adds {'name', 'sources', 'dependencies'}.
unit_tests = []
subdir('unit/core')
subdir('unit/workspace')
subdir('unit/images')
subdir('unit/doors')
subdir('unit/agent')
subdir('unit/audit')

test_programs = []
foreach unit : unit_tests
  # A sanitizer's own system calls are among those that the jails refuse.
  if unit['name'] == 'jail' and get_option('b_sanitize') != 'none'
    continue
  endif
  program = executable(
    'test-' + unit['name'],
    unit['sources'],
    dependencies: [cmocka] + unit['dependencies'],
  )
  test(unit['name'], program, timeout: 300)
  test_programs += program
endforeach
subdir('raw')
subdir('fuzz')
alias_target('test-programs', test_programs)
