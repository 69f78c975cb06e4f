parcel_sources = files('parcel.c')

control = declare_dependency(
  link_with: static_library('control', 'control.c', parcel_sources, dependencies: record),
  dependencies: record,
)
