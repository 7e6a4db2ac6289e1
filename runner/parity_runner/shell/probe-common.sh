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
