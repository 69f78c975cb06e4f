import subprocess

subprocess.run(["busybox", "sh", "-c", "rm -f /tmp/marker; :"], check=True)
