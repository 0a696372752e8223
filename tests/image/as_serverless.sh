#!/bin/sh
# Mounts an image's files as a serverless endpoint does, with nothing to write to but /tmp and
# without /dev/shm, and then runs the command. Run it in a mount namespace of its own.
#
# Usage: as_serverless.sh ROOT MODEL_FOLDER COMMAND...
set -eu
root=$1 model=$2
shift 2
mkdir -p "$root/proc" "$root/dev" "$root/opt/ml/model"
mount --bind "$root" "$root"
mount --rbind /proc "$root/proc"
mount -t tmpfs -o mode=1777 tmpfs "$root/tmp"
mount -t tmpfs -o mode=755 tmpfs "$root/dev"
for device in null urandom; do
    touch "$root/dev/$device"
    mount --bind "/dev/$device" "$root/dev/$device"
done
mount --bind -o ro "$model" "$root/opt/ml/model"
mount -o remount,bind,ro "$root"
exec "$@"
