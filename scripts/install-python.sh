#!/usr/bin/env bash
# Usage: install-python.sh GROUP...
# Makes .venv, lets it see this checkout's package and command, and installs requirements/GROUP.txt
# for each group whose list has changed since it was last installed.
set -euo pipefail
cd "$(dirname "$0")/.."

python=.venv/bin/python

# install LIST RECEIPT DESTINATION [PIP OPTION...]
install() {
  local list=$1 receipt=$2 destination=$3
  shift 3
  echo "Installing into $destination: $(grep -o '^[A-Za-z0-9_.-]\+' "$list" | xargs)"
  "$python" -m pip install --quiet --disable-pip-version-check --requirement "$list" "$@"
  cp "$list" "$receipt"
}

# Gigabytes, so one copy in the user's cache serves every checkout.
install_large() {
  local list=$1 abi folder
  abi=$("$python" -c 'import sysconfig; print(sysconfig.get_config_var("SOABI"))')
  folder=${XDG_CACHE_HOME:-$HOME/.cache}/shardwise/large-$abi
  if ! cmp -s "$list" "$folder/installed.txt"; then
    rm -rf "$folder"
    install "$list" "$folder/installed.txt" "$folder" --target "$folder" --no-cache-dir --no-compile
  fi
  echo "$folder" >"$site_packages/shardwise-large.pth"
}

# Looking for pip also catches a .venv whose creation was interrupted.
if [[ ! -x $python || ! -e .venv/bin/pip ]]; then
  echo "Creating .venv with ${PYTHON:-python3}"
  "${PYTHON:-python3}" -m venv --clear .venv
fi

site_packages=$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
echo "$PWD/python" >"$site_packages/shardwise.pth"
ln -sfn ../../build/bin/shardwise .venv/bin/shardwise

for group in "$@"; do
  list=scripts/requirements/$group.txt
  if [[ $group == large ]]; then
    install_large "$list"
  elif ! cmp -s "$list" ".venv/installed-$group.txt"; then
    install "$list" ".venv/installed-$group.txt" .venv
  fi
done
