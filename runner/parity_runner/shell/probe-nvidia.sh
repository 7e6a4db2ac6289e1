# What nvidia-smi lists. The device files tell a machine without a card from one without the tool.

. "${0%/*}/probe-common.sh"

# ask KEY ARGUMENT...: nvidia-smi can hang for good on a card that has failed.
ask() {
  key=$1
  shift
  set -- nvidia-smi "$@"
  if command -v timeout >/dev/null; then set -- timeout -s KILL 60 "$@"; fi
  answer=$("$@" 2>&1)
  status=$?
  printf '%s\n' "$answer" | while IFS= read -r line; do say "$key" "$line"; done
  say "${key}_status" $status
  return $status
}

say_variables CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER CUDA_MPS_PIPE_DIRECTORY

for file in "$root"/dev/nvidia[0-9]* "$root/dev/nvhost-gpu" "$root/dev/nvgpu"; do
  [ ! -e "$file" ] || say file "${file#"$root"}"
done

# WSL has no NVIDIA device files, and keeps the tool here.
PATH=$PATH:$root/usr/lib/wsl/lib
if command -v nvidia-smi >/dev/null; then
  ask list -L &&
    ask query --query-gpu=uuid,serial,driver_version,vbios_version,mig.mode.current --format=csv,noheader
fi
echo end
