# Shared by the probes: probe-KIND.sh [ROOT]
#
# A probe only reports; devices/KIND.py judges. It prints KEY=VALUE lines, in which "device" opens the next
# device's record, and then "end", so that a probe that was cut short cannot pass for one that saw nothing.
# ROOT is an argument, not a variable, so that an arm's env cannot point a probe elsewhere.

root=${1-}
newline='
'

# A value that has further lines is marked, so that its first line is not taken for the whole.
say() {
  case $2 in
  *"$newline"*) printf '%s=%s...\n' "$1" "${2%%"$newline"*}" ;;
  *) printf '%s=%s\n' "$1" "$2" ;;
  esac
}

# say_variables NAME...: those that are set, since an empty one and an unset one mean opposite things.
say_variables() {
  for name; do
    eval "[ -z \"\${$name+set}\" ] || say $name \"\$$name\""
  done
}

# say_files DIRECTORY NAME...: the first line of each that can be read.
say_files() {
  directory=$1
  shift
  for name; do
    value=
    { read -r value <"$directory/$name"; } 2>/dev/null
    [ -z "$value" ] || say "$name" "$value"
  done
}

# say_lines KEY TEXT
say_lines() {
  printf '%s\n' "$2" | while IFS= read -r line; do say "$1" "$line"; done
}

# GKE and WSL keep nvidia-smi off PATH, and GKE its library off the loader's path.
has_nvidia_smi() {
  PATH=$PATH:$root/usr/local/nvidia/bin:$root/usr/lib/wsl/lib
  if [ -d "$root/usr/local/nvidia/lib64" ]; then
    export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$root/usr/local/nvidia/lib64"
  fi
  command -v nvidia-smi >/dev/null
}

# ask_nvidia_smi SECONDS KEY ARGUMENT...: it can hang for good on a card that has failed.
ask_nvidia_smi() {
  limit=$1
  key=$2
  shift 2
  set -- nvidia-smi "$@"
  if command -v timeout >/dev/null; then set -- timeout -s KILL "$limit" "$@"; fi
  { answer=$("$@" 2>&1); } 2>/dev/null
  status=$?
  say_lines "$key" "$answer"
  say "${key}_status" $status
  return $status
}
