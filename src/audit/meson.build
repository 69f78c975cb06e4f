audit = declare_dependency(
  link_with: static_library(
    'audit',
    'archive.c',
    'batch.c',
    'job.c',
    'recipes.c',
    'subject.c',
    'survey.c',
    dependencies: base,
  ),
  dependencies: [client, jail, stage],
)

survey_sources = files('read_lockfile.c', 'read_lock_lines.c', 'read_opening.c', 'read_yaml.c')
survey_dependencies = [base, dependency('yaml-0.1')]
helper_programs += {
  'name': 'scant-survey',
  'sources': survey_sources + files('read_main.c'),
  'dependencies': survey_dependencies + jail,
}
audit_recipes = files('recipes.sh')
