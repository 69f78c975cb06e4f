# The options of diff, apply and discard, which scant parses too.
review_option_sources = files('options.c')

review = declare_dependency(
  link_with: static_library(
    'review',
    'apply.c',
    'branch.c',
    'choose.c',
    'compare.c',
    'decoys.c',
    'fetched.c',
    'finish.c',
    'git.c',
    'ignore.c',
    'loosen.c',
    'objects.c',
    'patch.c',
    'policy.c',
    'print.c',
    'renames.c',
    'report.c',
    'resolve.c',
    'review.c',
    'select.c',
    'shapes.c',
    'sides.c',
    'swap.c',
    'takeover.c',
    'tip.c',
    'transaction.c',
    'verify.c',
    review_option_sources,
    dependencies: [stage, record, jail, protocol, dependency('libgit2', version: '>= 1.5')],
  ),
  dependencies: [stage, decoy, record, jail, protocol, dependency('libgit2')],
)

helper_programs += {'name': 'scant-review', 'sources': files('main.c'), 'dependencies': review}
helper_programs += {'name': 'scant-receive', 'sources': files('receive.c'), 'dependencies': review}
