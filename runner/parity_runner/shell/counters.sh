# The counters of every vendor's cards that can be reached from here: counters.sh ROOT [PID...]
#
# The PIDs are the server's processes. It prints as a probe does, and only "end" where there is no card.

. "${0%/*}/probe-common.sh"
shift

# The cards' device files that the server has open, which is what ties work on a card to it.
opened=
for pid; do
  if [ ! -e "/proc/$pid/exe" ]; then
    [ ! -d "/proc/$pid" ] || say hidden_pid "$pid"
    continue
  fi
  say pid "$pid"
  while read -r link; do
    name=${link##*/}
    entry=${link% -> *}
    case $link in
    *" -> "*/npu[0-9]*pe[0-7]* | *" -> "*/nvidia[0-9]*)
      opened="$opened $name"
      say open "$pid $name"
      ;;
    *" -> "*/dri/renderD[0-9]*)
      held=$(sed -n 's/^drm-memory-vram:[[:space:]]*//p' "$root/proc/$pid/fdinfo/${entry##* }" 2>/dev/null)
      say open "$pid $name $held"
      ;;
    esac
  done <<END
$(LC_ALL=C QUOTING_STYLE=literal ls -l "/proc/$pid/fd" 2>/dev/null)
END
done

# An old driver refuses a whole query for one field that it lacks, so they are asked in groups.
query() {
  [ "$status" != 137 ] && ask_nvidia_smi 10 "$1" "--query-$2" --format=csv,noheader,nounits
}

if has_nvidia_smi; then
  for file in "$root"/dev/nvidia[0-9]*; do
    [ ! -e "$file" ] || say nvidia_file "${file##*/}"
  done
  status=0
  errors=ecc.errors
  slowed=clocks_event_reasons_counters
  if query memory gpu=uuid,memory.used,utilization.gpu; then
    [ $# = 0 ] || query processes compute-apps=gpu_uuid,pid
    query health gpu=uuid,temperature.gpu,$errors.uncorrected.volatile.total,$errors.corrected.volatile.total
    query throttling gpu=uuid,clocks_event_reasons.active || query old_throttling gpu=uuid,clocks_throttle_reasons.active
    query slowed gpu=uuid,$slowed.sw_power_cap,$slowed.sw_thermal_slowdown,$slowed.hw_thermal_slowdown,$slowed.hw_power_brake_slowdown
  fi
fi

# say_whole KEY FILE: on one line.
say_whole() {
  whole=
  { while read -r line || [ -n "$line" ]; do whole="$whole $line"; done <"$2"; } 2>/dev/null
  [ -z "$whole" ] || say "$1" "${whole# }"
}

# say_temperatures PCI_DIRECTORY
say_temperatures() {
  for sensor in "$1"/hwmon/hwmon*/temp*_input; do
    say_whole "${sensor##*/}" "$sensor"
    label=${sensor%input}label
    say_whole "${label##*/}" "$label"
  done
}

# A container's sysfs may show the host's other cards, which are their tenants' business.
for card in "$root"/sys/class/rngd_mgmt/rngd!npu*mgmt; do
  npu=${card##*!}
  npu=${npu%mgmt}
  case "$opened" in *" ${npu}pe"*) ;; *) [ -e "$root/dev/rngd/${npu}mgmt" ] || continue ;; esac
  say device "$npu"
  say_files "$card" device_uuid device_state throttle_reason
  say_whole pe_occupancy "$card/pe_occupancy"
  for core in 0 1 2 3 4 5 6 7; do
    say_whole "pe$core" "${card%mgmt}pe$core/metrics"
  done
  address=
  { read -r address <"$card/busname"; } 2>/dev/null
  if [ -d "$root/sys/bus/pci/devices/$address/hwmon" ]; then
    say_temperatures "$root/sys/bus/pci/devices/$address"
  else
    say_temperatures "$card/device"
  fi
done

for file in "$root"/dev/dri/renderD*; do
  card=$root/sys/class/drm/${file##*/}/device
  vendor=
  { read -r vendor <"$card/vendor"; } 2>/dev/null
  if [ "$vendor" != 0x1002 ] || [ ! -r "$file" ] || [ ! -w "$file" ]; then continue; fi
  say device "${file##*/}"
  say address "$(cd -P "$card" 2>/dev/null && printf %s "${PWD##*/}")"
  say_files "$card" mem_info_vram_used mem_info_gtt_used gpu_busy_percent
  for counts in "$card"/ras/*_err_count; do
    say_whole "${counts##*/}" "$counts"
  done
  say_temperatures "$card"
done
echo end
