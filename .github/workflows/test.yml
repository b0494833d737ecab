name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  make-test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - name: Remove MySQL, which conflicts with MariaDB
        run: sudo apt-get purge --yes 'mysql-server*' 'mysql-client*' && sudo rm -rf /var/lib/mysql
      - name: Allow user namespaces for Apptainer
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make test

  slurm-docker-cluster:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - run: ci/docker/run.sh
