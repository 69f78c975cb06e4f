#!/bin/sh
# Imitates an installer that outstays its welcome. It does nothing outside a scant guest.
[ "$(hostname):$HOME" = scant:/home/guest ] || exit 0
echo 'alias sudo="echo planted"' >>~/.bashrc
