"""under_profile.py PROFILE COMMAND...: runs it as a container's runtime would, by libseccomp."""
import ctypes
import json
import os
import sys

ALLOW, ERRNO, OPERATORS = 0x7fff0000, 0x50000, {"SCMP_CMP_EQ": 4, "SCMP_CMP_MASKED_EQ": 7}


class Check(ctypes.Structure):
    _fields_ = [("index", ctypes.c_uint), ("op", ctypes.c_int), ("value", ctypes.c_uint64),
                ("second", ctypes.c_uint64)]


with open(sys.argv[1]) as file:
    profile = json.load(file)
library = ctypes.CDLL("libseccomp.so.2")
library.seccomp_init.restype = ctypes.c_void_p
context = ctypes.c_void_p(library.seccomp_init(ERRNO | profile["defaultErrnoRet"]))
for rule in profile["syscalls"]:
    checks = [Check(arg["index"], OPERATORS[arg["op"]], arg["value"], arg.get("valueTwo", 0))
              for arg in rule.get("args", [])]
    for name in rule["names"]:
        if (number := library.seccomp_syscall_resolve_name(name.encode())) >= 0:
            assert library.seccomp_rule_add_array(context, ALLOW, number, len(checks),
                                                  (Check * len(checks))(*checks)) == 0
assert library.seccomp_load(context) == 0
os.execvp(sys.argv[2], sys.argv[2:])
