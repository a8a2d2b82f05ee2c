#!/bin/sh
# Prints COUNT logs of one user as Fluent Bit's Kafka output writes them.
# usage: logs.sh COUNT USER_ID [UNIX_TIME]
set -eu
time=${3:-$(date +%s)}
for counter in $(seq "$1"); do
  printf '{"timestamp":%s.%06d,"counter":%d,"msg":"request served","user_id":%d}\n' "$time" "$counter" "$counter" "$2"
done
