from urllib.request import urlopen

urlopen("http://import.example.test/")
