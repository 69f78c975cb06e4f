plan_sources = files(
  'agents.c',
  'check.c',
  'door.c',
  'door_describe.c',
  'door_keys.c',
  'door_rules.c',
  'door_secret.c',
  'door_spec.c',
  'door_url.c',
  'manifest.c',
  'manifest_text.c',
  'needs.c',
  'places.c',
  'plan.c',
  'preset.c',
  'preset_settings.c',
  'reach.c',
  'reach_within.c',
  'resolve.c',
  'written.c',
)

plan = declare_dependency(
  link_with: static_library('plan', plan_sources, dependencies: base),
  dependencies: base,
)
