# The CPU's model. Linux on ARM and macOS have none in /proc/cpuinfo.

. "${0%/*}/probe-common.sh"

say model "$(
  sed -n 's/^model name[[:space:]]*: *//p' "$root/proc/cpuinfo" 2>/dev/null | head -n 1 | grep . ||
    sysctl -n machdep.cpu.brand_string 2>/dev/null ||
    uname -m
)"
echo end
