# Sourced by the other scripts. `use_venv EXTRAS` makes a virtual environment if there is none,
# installs this checkout into it whenever setup.cfg has changed, and puts it on the PATH.
root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
venv="${KERAS_PSCAPS_VENV:-$root/.venv}"

use_venv() {
  local python stamp="$venv/installed-${1:-base}.cfg"
  if [ ! -x "$venv/bin/pip" ]; then
    for python in ${PYTHON:-python3.11 python3} ""; do
      "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
    done
    if [ -z "$python" ]; then
      echo "error: Python 3.11 or later was not found. Install it, or set PYTHON to its path." >&2
      exit 1
    fi
    "$python" -m venv "$venv"
  fi
  if ! cmp -s "$root/setup.cfg" "$stamp"; then
    echo "Installing into $venv. This takes a few minutes, once." >&2
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -e "$root${1:+[$1]}"
    cp "$root/setup.cfg" "$stamp"
  fi
  export PATH="$venv/bin:$PATH"
}
