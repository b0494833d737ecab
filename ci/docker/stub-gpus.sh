#!/bin/bash
# Creates four stub GPU devices, then runs the image's entry point.
set -euo pipefail

for number in 0 1 2 3; do ln -sf /dev/null "/dev/gpu$number"; done
# All workers share this file, so it is replaced atomically.
echo 'Name=gpu Type=nvidia File=/dev/gpu[0-3]' >"/etc/slurm/gres.conf.$HOSTNAME"
mv "/etc/slurm/gres.conf.$HOSTNAME" /etc/slurm/gres.conf

# The image's entry point queries nvidia-smi for the GPU count. This stub is not on a job's PATH.
mkdir -p /opt/stub
printf '#!/bin/sh\necho 4\n' >/opt/stub/nvidia-smi
chmod +x /opt/stub/nvidia-smi
PATH=/opt/stub:$PATH exec /usr/local/bin/docker-entrypoint.sh "$@"
