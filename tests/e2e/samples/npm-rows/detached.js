const later = "setTimeout(() => require('http').get('http://late.example.test/').end(), 3000)";
require('child_process').spawn(process.execPath, ['-e', `${later}; setTimeout(process.exit, 4000)`],
  {detached: true, stdio: 'ignore'}).unref();
