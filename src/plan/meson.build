subdir('doors')

plan = declare_dependency(
  link_with: static_library('plan', 'needs.c', 'plan.c', plan_door_sources, dependencies: base),
  dependencies: base,
)
