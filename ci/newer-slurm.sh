#!/bin/bash
# Runs the tests on Slurm 24.11, in a Debian 13 tree that is built in DIRECTORY once. Needs root.
# Usage: ci/newer-slurm.sh DIRECTORY [PYTEST OPTIONS]
set -euo pipefail
tree=$(realpath --canonicalize-missing "${1:?Usage: ci/newer-slurm.sh DIRECTORY [PYTEST OPTIONS]}")
shift
(($#)) || set -- --numprocesses=4 -m "not slow"
cd "$(dirname "$0")/.."
((EUID == 0)) || { echo "Run this as root." >&2; exit 1; }
command -v debootstrap >/dev/null || { echo "First: apt-get install debootstrap" >&2; exit 1; }

ci/setup.sh python tools
if [[ ! -e $tree/built ]]; then
    [[ ! -e $tree ]] || { echo "$tree already exists; name a new directory." >&2; exit 1; }
    debootstrap --variant=minbase --include="$(paste --serial --delimiters=, ci/packages.txt)" trixie "$tree"
    touch "$tree/built"
fi
for file in /etc/{hosts,resolv.conf,pip.conf,ssl/certs/ca-certificates.crt}; do
    [[ ! -e $file ]] || cp --dereference --remove-destination "$file" "$tree$file"
done

# The mounts end with their namespace. A plain chroot would deny Apptainer its user namespace.
run_in_tree() {
    local tree=$1 checkout=$PWD directory
    shift
    mount --bind "$tree" "$tree"
    for directory in /dev /proc /sys "$checkout"; do
        mkdir -p "$tree$directory"
        mount --rbind "$directory" "$tree$directory"
    done
    cd "$tree" && pivot_root . mnt && umount --lazy /mnt && cd "$checkout"
    export PATH=/opt/venv/bin:/usr/sbin:/usr/bin
    unset PYTHONDONTWRITEBYTECODE TMPDIR
    .tools/python/bin/python -m venv --clear /opt/venv
    pip install --quiet --editable '.[dev]'
    slurmd -V
    exec pytest -p no:cacheprovider "$@"
}
exec unshare --mount bash -euc "$(declare -f run_in_tree); run_in_tree \"\$@\"" run_in_tree "$tree" "$@"
