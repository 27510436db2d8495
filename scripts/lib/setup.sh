# shellcheck shell=bash
# What the scripts share: Debian's packages, Python's, and the build.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
# shellcheck disable=SC2034  # for the scripts that source this
release_options=(${TOPOS_CUDA:+"TOPOS_CUDA=$TOPOS_CUDA"} ${TOPOS_HIP:+"TOPOS_HIP=$TOPOS_HIP"}
  ${TOPOS_MPI:+"TOPOS_MPI=$TOPOS_MPI"} ${TOPOS_NCCL:+"TOPOS_NCCL=$TOPOS_NCCL"})

say() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
}

# die STATUS MESSAGE
die() {
  say "${@:2}"
  exit "$1"
}

# packages_in GROUP...: the packages that scripts/lib/packages.txt lists for these groups.
packages_in() {
  local group
  for group in "$@"; do
    awk -v group="$group" '$1 == group { print $2 }' "$root/scripts/lib/packages.txt"
  done
}

is_installed() {
  [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) =~ ^installed ]]
}

apt_install() {
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die 3 "there is no sudo here; as root, run: apt-get install $*"
    apt=(sudo "${apt[@]}")
  fi
  say "installing $*"
  # One unreachable source fails the update, though Debian's own lists may have arrived.
  "${apt[@]}" update >&2 </dev/null || say "apt-get update failed; trying the lists at hand"
  "${apt[@]}" install -y --no-install-recommends "$@" >&2 </dev/null ||
    die 3 "apt-get could not install $*"
}

# install_packages GROUP...: installs those that are missing, and touches nothing if none is.
# TOPOS_HIP=ON adds Debian's HIP, unless AMD's own ROCm is installed.
install_packages() {
  local groups=("$@") wanted missing=() package
  if [[ ${TOPOS_HIP:-} == ON && ! -d ${ROCM_PATH:-/opt/rocm} ]]; then
    groups+=(hip)
  fi
  mapfile -t wanted < <(packages_in "${groups[@]}")

  if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    if [[ ! -f $root/build/release/build.ninja ]]; then
      say "this is not Debian, so nothing is installed for you."
      say "The build needs your system's equivalents of: ${wanted[*]}"
    fi
    return
  fi
  for package in "${wanted[@]}"; do
    is_installed "$package" || missing+=("$package")
  done
  if ((${#missing[@]} > 0)); then
    apt_install "${missing[@]}"
  fi
}

# configure PRESET [OPTION...]: does nothing if the build folder already has these options.
configure() {
  local preset=$1 option
  local folder=$root/build/$preset options=("${@:2}") stale=false
  [[ -f $folder/build.ninja ]] || stale=true
  for option in "${options[@]}"; do
    grep -qsx -- "${option%%=*}:[A-Z]*=${option#*=}" "$folder/CMakeCache.txt" || stale=true
  done
  if $stale; then
    # A failed run leaves its options in the cache: it must not pass for a finished one.
    rm -f "$folder/build.ninja"
    cmake -S "$root" --preset "$preset" "${options[@]/#/-D}" >&2
  fi
}

# build PRESET [TARGET...]
build() {
  local targets=("${@:2}")
  cmake --build "$root/build/$1" --parallel "$jobs" --target "${targets[@]:-all}" >&2
}

# python_environment FOLDER REQUIREMENTS: a virtual environment with exactly these pins.
python_environment() {
  local folder=$1 requirements=$2
  # Several checkouts may share it, so they take turns.
  mkdir -p "${folder%/*}"
  if flock 9 && ! cmp -s "$requirements" "$folder/requirements.txt"; then
    python3 -m venv --clear "$folder" &&
      "$folder/bin/pip" install --quiet --disable-pip-version-check -r "$requirements" >&2 &&
      cp "$requirements" "$folder/requirements.txt"
  fi 9>"$folder.lock"
}
