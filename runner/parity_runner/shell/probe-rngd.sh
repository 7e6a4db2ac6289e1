# The RNGD cards that have device files here. A container's sysfs may also show the host's other cards.

. "${0%/*}/probe-common.sh"

say_variables FURIOSA_DEVICES

for file in "$root"/dev/rngd/npu*; do
  [ ! -e "$file" ] || say file "${file##*/}"
done

for file in "$root"/dev/rngd/npu*mgmt; do
  [ -e "$file" ] || continue
  say device "${file##*/}"
  say_files "$root/sys/class/rngd_mgmt/rngd!${file##*/}" device_uuid device_sn device_type fw_version version
done
echo end
