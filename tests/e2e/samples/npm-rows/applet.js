require('child_process').execFileSync('busybox', ['sh', '-c', 'rm -f /tmp/marker; :']);
