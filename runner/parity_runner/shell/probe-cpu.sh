sed -n 's/^model name[[:space:]]*: *//p' /proc/cpuinfo 2>/dev/null | head -n 1 | grep . ||
  sysctl -n machdep.cpu.brand_string 2>/dev/null ||
  uname -m
