plan_door_sources = files(
  '../door.c',
  '../door_describe.c',
  '../door_rules.c',
  '../door_secret.c',
  '../door_spec.c',
  '../door_url.c',
  '../manifest.c',
  '../manifest_text.c',
  '../preset.c',
  '../preset_settings.c',
  '../reach.c',
  '../reach_within.c',
)
