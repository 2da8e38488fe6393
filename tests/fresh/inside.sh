#!/bin/sh
# The part of run.sh that is process 1 of new namespaces: moves into the root $1, and makes each of
# GOALS as each of USERS.
set -eu

# Not chroot, inside which the kernel refuses the user namespaces that an ordinary user's tests need.
enter() {
	mount --bind "$1" "$1"
	cd "$1"
	mount -t proc proc proc
	mount -t sysfs sysfs sys
	mount --rbind /dev dev
	for directory in dev/shm run tmp; do
		mount -t tmpfs tmpfs $directory
	done
	chmod 755 run
	pivot_root . mnt
	cd /
	umount --lazy mnt
}

as() {
	runuser --login "$1" --command "$2" </dev/null
}

enter "$1"
summary='' status=0
for user in $USERS; do
	as "$user" 'rm -rf railscope && mkdir railscope && tar -xf /railscope.tar -C railscope'
	for goal in $GOALS; do
		echo "== make $goal, as $user"
		started=$(date +%s) outcome=passed
		as "$user" "cd railscope && CI=1 make $goal" || outcome=FAILED status=1
		summary="$summary== make $goal, as $user: $outcome in $(($(date +%s) - started)) s\n"
	done
done
printf %b "$summary"
exit $status
