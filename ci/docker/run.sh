#!/bin/bash
# Runs the portable tests on slurm-docker-cluster. Needs Docker, with Compose 2.24.4 or newer.
set -euo pipefail
release=3.0.0
commit=cf399c5e140ae7dda1b1ed7ccfe0d000bb65af6d

CHECKOUT=$(realpath "$(dirname "$0")/../..")
upstream=$CHECKOUT/.tools/slurm-docker-cluster-$release
export CHECKOUT COMPOSE_PROJECT_NAME=gpuslurm-ci COMPOSE_PROFILES=gpu
run_compose() { docker compose --file "$upstream/docker-compose.yml" --file "$CHECKOUT/ci/docker/compose.yml" "$@"; }

[[ -d $upstream ]] ||
    git clone --quiet --depth=1 --branch=$release https://github.com/giovtorres/slurm-docker-cluster "$upstream"
[[ $(git -C "$upstream" rev-parse HEAD) == "$commit" ]] || { echo "$upstream is not at $commit" >&2; exit 1; }

trap '(($? == 0)) || run_compose logs --tail=50; run_compose down --volumes' EXIT
run_compose build slurmdbd
run_compose up --detach --wait cpu-worker gpu-worker

# /data is the directory that the nodes share.
# shellcheck disable=SC2016
run_compose exec -T slurmctld bash -ec '
    until [[ $(sinfo --noheader --partition=gpu --states=idle --format=%D) == 2 ]]; do
        ((SECONDS < 120)) || { sinfo; exit 1; }
        sleep 2
    done
    dnf install --assumeyes --quiet gcc
    python3 -m venv /tmp/installer
    /tmp/installer/bin/pip install --quiet py-rattler
    /tmp/installer/bin/python /src/ci/conda_tools.py /data "python=$(</src/.python-version)"
    /data/python/bin/python -m venv /data/venv
    /data/venv/bin/pip install --quiet "/src[dev]"
    cd /src
    /data/venv/bin/pytest -p no:cacheprovider --existing-cluster --basetemp=/data/tests tests/e2e/test_anywhere.py
'
