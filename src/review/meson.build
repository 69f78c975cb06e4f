review = declare_dependency(
  link_with: static_library(
    'review',
    'apply.c',
    'branch.c',
    'compare.c',
    'decoys.c',
    'git.c',
    'ignore.c',
    'objects.c',
    'options.c',
    'patch.c',
    'policy.c',
    'print.c',
    'report.c',
    'review.c',
    'select.c',
    'shapes.c',
    'swap.c',
    'transaction.c',
    'verify.c',
    dependencies: [stage, record, jail, control, dependency('libgit2', version: '>= 1.5')],
  ),
  dependencies: [stage, decoy, record, jail, control, dependency('libgit2')],
)

helper_programs += {'name': 'scant-review', 'sources': files('main.c'), 'dependencies': review}
run_sources += files('options.c')
cli_commands += ['diff', 'apply', 'discard']
