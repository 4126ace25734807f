#!/bin/bash
# Runs a command as root under a real systemd, in a throwaway User-mode Linux with its own kernel and no network.
#
#   boot.sh KERNEL FOLDER... -- COMMAND...
#
# /usr and each FOLDER are visible read-only at their own paths, and the command starts in the first. Its output and
# its exit code become this script's. There is a user `dev`, with an empty home.
set -euo pipefail

fail() { echo "boot.sh: $1" >&2 && exit 2; }

if [ $$ != 1 ]; then
    [ "$(id -u)" = 0 ] || fail "it needs root, to mount"
    dpkg -s systemd dbus libpam-systemd >/dev/null || fail "install the packages systemd, dbus and libpam-systemd"
    scratch=$(mktemp -d)
    trap 'rmdir "$scratch"' EXIT
    # The mounts and processes end with the namespaces.
    env -i PATH="$PATH" SCRATCH="$scratch" unshare --mount --net --pid --fork --kill-child --mount-proc "$0" "$@"
    exit
fi

kernel=$(realpath "$1") root=$SCRATCH/root folders=()
while shift && [ "${1:?there is no command}" != -- ]; do folders+=("$(realpath "$1")"); done
shift

mount -t tmpfs -o mode=755 tmpfs "$SCRATCH"
mkdir -p "$root"/{etc/systemd/system,proc,sys,dev,run,tmp,var/{lib/systemd,log,tmp},home,out}
for name in bin sbin lib lib64; do ln -s usr/$name "$root/$name"; done
ln -s /run "$root/var/run"
for folder in /usr "${folders[@]}"; do mkdir -p "$root$folder" && mount --bind -o ro "$folder" "$root$folder"; done

cd "$root/etc"
cp -r /etc/{pam.d,security,login.defs,os-release,ld.so.cache,dbus-1,alternatives} .
printf 'root:x:0:0::/:/bin/bash\nmessagebus:x:100:100::/:/bin/false\ndev:x:1500:1500::/home/dev:/bin/bash\n' >passwd
printf 'root:x:0:\nmessagebus:x:100:\ndev:x:1500:\n' >group
printf 'root:*:19000:0:99999:7:::\ndev:*:19000:0:99999:7:::\n' >shadow
printf 'passwd: files\ngroup: files\nshadow: files\n' >nsswitch.conf
echo 0123456789abcdef0123456789abcdef >machine-id
# Not below /home itself, where a FOLDER may be.
mkdir -p ../home/dev
printf 'tmpfs /home/dev tmpfs mode=700,uid=1500,gid=1500 0 0\ntmpfs /var/lib/systemd tmpfs mode=755 0 0\n' >fstab
printf 'cd %q && %s>>/out/log 2>&1\necho $? >/out/code\n' "${folders[0]}" "$(printf '%q ' "$@")" >../command
cat >systemd/system/command.service <<UNIT
[Unit]
Wants=dbus.service systemd-logind.service systemd-user-sessions.service
After=dbus.service systemd-logind.service systemd-user-sessions.service
SuccessAction=poweroff-force
FailureAction=poweroff-force
[Service]
Type=oneshot
ExecStart=/bin/bash /command
UNIT
for unit in systemd-{udevd,udev-trigger,tmpfiles-setup,sysusers,firstboot,random-seed,binfmt} ldconfig; do
    ln -s /dev/null "systemd/system/$unit.service"
done

touch "$root/out/log"
# In a session of its own, since the kernel signals its whole process group as it halts.
# On one core, since every system call inside is a switch between two processes here.
setsid taskset -c $(($(ps -o psr= -p $$))) timeout -s KILL 1h env -i HOME="$SCRATCH" TMPDIR=/dev/shm \
    "$kernel" mem=1500M rootfstype=hostfs hostfs="$root" rw \
    uml_dir="$SCRATCH" init=/lib/systemd/systemd systemd.unit=command.service con=null con0=null,fd:1 \
    </dev/null >"$SCRATCH/console" 2>&1 &
tail --pid $! -n +1 -f "$root/out/log"
[ -s "$root/out/code" ] || { tail -n 40 "$SCRATCH/console" && fail "the machine ended before the command did"; }
exit "$(cat "$root/out/code")"
