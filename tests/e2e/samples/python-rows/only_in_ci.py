import os
from urllib.request import urlopen

if os.environ.get("CI"):
    urlopen("http://ci.example.test/")
