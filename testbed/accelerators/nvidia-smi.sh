#!/bin/sh
# The DRA test driver's nvidia-smi. It shows the cards of the claim that this pod is named after, and a card holds a
# model for as long as a process has a lock on its file. Like an old driver, it refuses the queries that it lacks.

driver=${0%/bin/*}
read -r pod </proc/sys/kernel/hostname
index=0
while read -r uuid; do
  if flock --shared --nonblock "$driver/cards/$uuid" true; then memory=0; else memory=20480; fi
  case $1 in
  -L) echo "GPU $index: Test GPU (UUID: $uuid)" ;;
  --query-gpu=uuid,serial,*) echo "$uuid, [N/A], 580.65.06, [N/A], Disabled" ;;
  --query-gpu=uuid,memory.used,*) echo "$uuid, $memory, 0" ;;
  --query-gpu=uuid,temperature.gpu,*) echo "$uuid, 41, 0, 0" ;;
  --query-gpu=uuid,clocks_throttle_reasons.active) echo "$uuid, 0x0000000000000000" ;;
  --query-compute-apps=*) ;;
  *)
    echo "Field is not a valid field to query."
    exit 2
    ;;
  esac
  index=$((index + 1))
done <"$driver/claims/${pod%-server-*}"
