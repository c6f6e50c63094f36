#!/bin/sh
# Stands in for systemctl on a host of the lab, for the unit kiln.service alone. It lies in HOST/bin.
host=$(cd "$(dirname "$0")/.." && pwd)

# The fields of the process's stat after its name: the state is the first, and the start time the twentieth.
stat_field() { sed 's/.*) //' "/proc/$(cat "$host/kiln.pid")/stat" | cut -d' ' -f"$1"; } 2>/dev/null
runs() { [ -s "$host/kiln.pid" ] && case $(stat_field 1) in "" | Z) false ;; esac; }

start() {
  runs && return
  # As under systemd, the process has none of the caller's settings.
  env -i PATH="$PATH" GORACE=halt_on_error=1 KILN_CONFIG="$host/etc/kiln.yaml" OVS_RUNDIR="$host" OVN_LOGDIR="$host" OVN_SYSCONFDIR="$host" \
    setsid "$(cat "$host/program")" run </dev/null >>"$host/kiln.log" 2>&1 &
  echo $! >"$host/kiln.pid"
  echo "$! $(stat_field 20)" >>"$host/../processes"
}

stop() {
  runs && kill "$(cat "$host/kiln.pid")"
  while runs; do sleep 0.02; done
  rm -f "$host/kiln.pid"
}

case $* in
  "show --value --property=LoadState kiln.service") echo loaded ;;
  "show --value --property=ActiveState kiln.service") runs && echo active || echo inactive ;;
  "enable --now kiln.service" | "start kiln.service") start ;;
  "disable --now kiln.service" | "stop kiln.service") stop ;;
  *) echo "the lab's systemctl does not know: $*" >&2 && exit 1 ;;
esac
