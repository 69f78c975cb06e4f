# Each target is NAME.c. Only tools/fuzz builds them, since they need clang and its libFuzzer.
fuzz_targets = {
  'mmio': {'needs': virtio},
  'vhost_user': {'needs': virtio},
  'blk': {'needs': virtio},
  'vsock': {'needs': virtio},
  'fuse': {'needs': virtio},
  'snapshot': {'needs': virtio},
  'agent': {'needs': supervisor},
  'terminal': {'needs': terminal},
  'door_request': {'needs': door_core},
  'door_server': {
    'needs': door_dependencies,
    'sources': door_sources,
    'wraps': ['message_send', 'message_receive', 'client_return'],
  },
  'registry': {'needs': image, 'wraps': ['curl_easy_perform', 'nanosleep']},
  'journal': {'needs': review},
  'git_index': {'needs': stage},
  'layer': {'needs': image},
  'template': {'needs': kvm, 'wraps': ['ioctl', 'digest_of', 'machine_msrs_to_save']},
  'mcp': {'needs': mcp, 'wraps': ['thread_start', 'pthread_detach']},
  'door_spec': {'needs': plan},
  'manifest': {'needs': plan},
  'control': {'needs': protocol},
  'survey': {'needs': survey_dependencies, 'sources': survey_sources},
  'serve': {'needs': front, 'wraps': ['link_call', 'thread_start', 'pthread_detach']},
}

fuzz_support = static_library(
  'fuzz-support',
  files('driver.c', 'harness.c', 'input.c', 'peer.c', 'raw.c', 'requests.c', 'tree.c'),
  dependencies: base,
  build_by_default: false,
)
is_sanitized = '-fsanitize=fuzzer-no-link' in get_option('c_args')
fuzz_tool = find_program('../../tools/fuzz')

foreach name, target : fuzz_targets
  link_args = ['-fsanitize=fuzzer']
  foreach symbol : target.get('wraps', [])
    link_args += '-Wl,--wrap=' + symbol
  endforeach
  program = executable(
    name,
    name + '.c',
    target.get('sources', []),
    link_with: fuzz_support,
    link_args: link_args,
    dependencies: target['needs'],
    build_by_default: false,
  )
  if is_sanitized
    test_programs += program
    test('fuzz-' + name, fuzz_tool, args: ['--replay', program], timeout: 600)
  endif
endforeach
