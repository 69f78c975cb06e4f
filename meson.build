project(
  'scant',
  'c',
  version: '0.1.0',
  meson_version: '>= 0.61',
  default_options: [
    'c_std=gnu11',
    'buildtype=debugoptimized',
    'warning_level=2',
    'b_pie=true',
  ],
)

cc = meson.get_compiler('c')
# The name of each architecture's files, and what ELF and container images call it.
architectures = {
  'x86_64': {'name': 'x86_64', 'elf': 'EM_X86_64', 'oci': 'amd64'},
  'aarch64': {'name': 'arm64', 'elf': 'EM_AARCH64', 'oci': 'arm64'},
}
if host_machine.cpu_family() not in architectures or host_machine.endian() != 'little'
  error('scant runs on x86-64 and little-endian arm64, and not on', host_machine.cpu_family())
endif
architecture = architectures[host_machine.cpu_family()]
arch = architecture['name']
libexec_dir = get_option('libexecdir') / 'scant'

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DSCANT_ELF_MACHINE=' + architecture['elf'],
  '-DSCANT_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wshadow',
    '-Wformat=2',
    '-Wstrict-prototypes',
    '-Wmissing-prototypes',
    '-Wundef',
    '-Wvla',
    '-Wpointer-arith',
    '-Wimplicit-fallthrough',
    '-Wno-missing-field-initializers',
    '-Wno-format-truncation',
    '-fstack-protector-strong',
    '-fstack-clash-protection',
    '-fcf-protection=full',
    '-mbranch-protection=standard',
    '-ffunction-sections',
    '-fdata-sections',
  ),
  language: 'c',
)
if get_option('optimization') != '0' and get_option('b_sanitize') == 'none'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack,--gc-sections', language: 'c')

includes = include_directories('include', 'src')
cjson = dependency('libcjson', include_type: 'system')
nettle = dependency('nettle')
threads = dependency('threads')
uuid = dependency('uuid')

# The folders below add their helper programs here, as {'name', 'sources', 'dependencies'}.
# src/libexec builds them side by side, as they are when installed.
helper_programs = []

# Each folder uses only those before it.
subdir('src/base')
subdir('src/decoy')
subdir('src/plan')
subdir('src/jail')
subdir('src/switch')
subdir('src/record')
subdir('src/protocol')
subdir('src/stage')
subdir('src/fuse')
subdir('src/virtio')
subdir('src/kvm')
subdir('src/vmm')
subdir('src/door')
subdir('src/image')
subdir('src/review')
subdir('src/report')
subdir('src/engine')
subdir('src/terminal')
subdir('src/supervisor')
subdir('src/client')
subdir('src/audit')
subdir('src/drill')
subdir('src/reach')
subdir('src/mcp')
subdir('src/serve')
subdir('src/fleet')
subdir('src/cli')
scant = executable('scant', cli_sources, dependencies: [audit, drill, mcp, reach, serve, supervisor], install: true)
libscant = shared_library('scant', kwargs: libscant_arguments)
import('pkgconfig').generate(libscant, description: 'Disposable microVMs for commands and agents')
install_headers('include/scant.h')

subdir('guest')
subdir('src/libexec')
subdir('src/libexec/boot')
subdir('tests')
subdir('tools/benchmarks')
