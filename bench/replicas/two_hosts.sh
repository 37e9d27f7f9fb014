#!/usr/bin/env bash
# usage: bench/replicas/two_hosts.sh COMMAND...
# As root: runs the command with one rank on each of two hosts, which are network namespaces with names of their own,
# joined by a virtual cable. Prints how much went through it.
set -euo pipefail
net=10.213.77
prefix=halfstep$$-
scratch=$(mktemp -d)
trap 'for host in 1 2; do ip netns delete "$prefix$host" || true; done; rm -rf "$scratch"' EXIT

for host in 1 2; do ip netns add "$prefix$host"; done
ip link add cable netns "${prefix}1" type veth peer name cable netns "${prefix}2"
for host in 1 2; do
  ip -n "$prefix$host" address add "$net.$host/24" dev cable
  for device in lo cable; do ip -n "$prefix$host" link set $device up; done
done

# In place of ssh. The first word is the host's address.
cat > "$scratch/enter" << END
#!/bin/sh
name=$prefix\${1##*.}
shift
exec ip netns exec "\$name" unshare --uts sh -c "hostname \$name; \$*"
END
chmod +x "$scratch/enter"

"$scratch/enter" $net.1 "mpirun --allow-run-as-root --host $net.1,$net.2 --mca plm_rsh_agent $scratch/enter" \
  "--mca pml ob1 --mca btl tcp,self --bind-to none ${*@Q}"
echo "$(($(ip netns exec "${prefix}1" cat /sys/class/net/cable/statistics/tx_bytes) >> 20)) MiB went each way" >&2
