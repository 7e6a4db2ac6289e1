# What nvidia-smi lists. The device files tell a machine without a card from one without the tool.

. "${0%/*}/probe-common.sh"

say_variables CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER CUDA_MPS_PIPE_DIRECTORY

for file in "$root"/dev/nvidia[0-9]* "$root/dev/nvhost-gpu" "$root/dev/nvgpu"; do
  [ ! -e "$file" ] || say file "${file#"$root"}"
done

if has_nvidia_smi; then
  ask_nvidia_smi 60 list -L &&
    ask_nvidia_smi 60 query --query-gpu=uuid,serial,driver_version,vbios_version,mig.mode.current --format=csv,noheader
fi
echo end
