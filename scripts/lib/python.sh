# shellcheck shell=bash

# python_environment FOLDER REQUIREMENTS: a virtual environment with exactly these pins.
python_environment() {
  local folder=$1 requirements=$2
  if ! cmp -s "$requirements" "$folder/requirements.txt"; then
    python3 -m venv --clear "$folder" &&
      "$folder/bin/pip" install --quiet --disable-pip-version-check -r "$requirements" >&2 &&
      cp "$requirements" "$folder/requirements.txt"
  fi
}
