# Set-up for `run`, `tests/run` and `benchmarks/run`, which define $root and $tools.

# once NAME STAMP COMMAND...: run COMMAND to fill $tools/NAME, unless that is marked with STAMP.
# Only a complete step leaves its stamp, and a second caller waits for the first. The step's output
# goes to $tools/NAME.log, whose end is shown if the step fails.
once() {
  local folder=$tools/$1 stamp="$tools $2"
  shift 2
  [ "$(cat "$folder/stamp" 2>/dev/null)" = "$stamp" ] && return
  mkdir -p "$tools"
  (
    python3 -c "$LOCK" "$tools"
    [ "$(cat "$folder/stamp" 2>/dev/null)" = "$stamp" ] && exit
    echo "Installing in $folder, once" >&2
    rm -rf "$folder"
    exec 8>&2 >"$folder.log" 2>&1
    trap '{ tail -n 5 "$folder.log"; echo "error: the installation failed; see $folder.log"; } >&8' EXIT
    "$@" "$folder"
    echo "$stamp" >"$folder/stamp"
    trap - EXIT
  ) 9>"$tools/lock"
}

LOCK='
import fcntl, sys
try:
    fcntl.flock(9, fcntl.LOCK_EX)
except OSError:
    sys.exit(f"error: the file system of {sys.argv[1]} has no file locks (flock). "
             "Clone the project on another, or have it mounted with the option `flock`")
'

make_conda() {
  rm -rf "$tools/rattler"
  python3 -m pip install --target "$tools/rattler" "py-rattler<0.31"
  PYTHONPATH=$tools/rattler python3 "$root/workflow/install_conda.py" "$1"
  rm -rf "$tools/rattler"
}

# It also sees conda's own packages, for the `immutables` that install_conda.py put there.
# -s keeps pip from counting on what the user has under ~/.local.
make_environment() {
  "$tools/conda/bin/python" -m venv --system-site-packages "$2"
  "$2/bin/python" -s -m pip install --requirement "$1"
}

# environment NAME REQUIREMENTS: a virtual environment in $tools/NAME. It uses conda's Python,
# which is that of .python-version whatever the system's is.
environment() {
  once conda "$(cat "$root/.python-version")" make_conda
  once "$1" "$(cat "$root/.python-version" "$2" | cksum)" make_environment "$2"
}
