import time
from urllib.request import urlopen

time.sleep(600)
urlopen("http://slept.example.test/")
