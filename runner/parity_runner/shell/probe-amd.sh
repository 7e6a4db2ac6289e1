# The render nodes that this process may open, and the KFD topology, which orders and locates them.

. "${0%/*}/probe-common.sh"

say_variables ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES CUDA_VISIBLE_DEVICES
say_files "$root/sys/module/amdgpu" version
[ ! -e "$root/dev/kfd" ] || say file /dev/kfd

for file in "$root"/dev/dri/renderD*; do
  # ROCm leaves out the cards that it cannot open, and numbers the rest.
  if [ ! -r "$file" ] || [ ! -w "$file" ]; then continue; fi
  say device "${file##*/}"
  card=$root/sys/class/drm/${file##*/}/device
  say address "$(cd -P "$card" 2>/dev/null && printf %s "${PWD##*/}")"
  say_files "$card" vendor unique_id product_name vbios_version current_compute_partition
done

# The kernel refuses to show the properties of a card that is not this container's.
for node in "$root"/sys/class/kfd/kfd/topology/nodes/*; do
  [ -d "$node" ] || continue
  say device "kfd${node##*/}"
  {
    while read -r name value; do
      case $name in drm_render_minor | domain | location_id | unique_id) say "$name" "$value" ;; esac
    done <"$node/properties"
  } 2>/dev/null
done
echo end
