# The guest's init has this too.
parcel_sources = files('parcel.c')

protocol = declare_dependency(
  link_with: static_library(
    'protocol',
    'control.c',
    'outcome.c',
    'saved.c',
    parcel_sources,
    dependencies: base,
  ),
  dependencies: record,
)
