# Answers one connection from the runner with the cards' counters: answer.sh KEY SESSION
#
# The runner may neither exec in the server's pod nor change it, and reading on a timer would disturb timed waves. It
# learns the key from the pod's log. SESSION is the server's, or "all" where the container holds nothing else.

read -r -t 5 given
[ "$given" = "$1" ] || exit 0

pids=
for process in /proc/[0-9]*; do
  stat=
  { read -r stat <"$process/stat"; } 2>/dev/null
  # What follows the program's name: the state, the parent, the group and the session.
  IFS=' ' read -r state _ _ session _ <<END
${stat##*) }
END
  [ "${state:-Z}" != Z ] || continue
  if [ "$2" = all ] || [ "$2" = "$session" ]; then pids="$pids ${process##*/}"; fi
done
exec sh "${0%/*}/counters.sh" "" $pids 2>&1 </dev/null
