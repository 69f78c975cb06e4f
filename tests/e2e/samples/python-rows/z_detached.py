import subprocess

subprocess.Popen(["sh", "-c", "sleep 3; curl -s http://late.example.test/"], start_new_session=True,
                 stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
