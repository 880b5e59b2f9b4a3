# shellcheck shell=bash
# The far end of an SSH connection: runs one script after another, so that a command needs one login.
#
# A request is the line "MARK SCRIPT_BYTES INPUT_BYTES", then the script and its input. The reply is
# "MARK<", NUL, the output, "MARK>", NUL, the exit status, NUL, the end of the script's stderr, NUL.
# MARK alone on its line asks only whether we are still here.

# shellcheck disable=SC2016
sr_bootstrap='printf "%s<\0" "$1"; LC_ALL=C IFS= read -r -N "$2" sr_script && set -- && eval "$sr_script"'

sr_run() {
    local status
    # Without --norc, bash reads .bashrc again wherever it believes that sshd started it.
    "$BASH" --norc -c "$sr_bootstrap" bash "$1" "$2" 2>&1 >&3 3>&- | tail -c 65536
    status=${PIPESTATUS[0]}
    # Input that the script left would be taken for the next request.
    cat >/dev/null
    printf '%s>\0%s\0' "$1" "$status" >&3
}

cd 2>/dev/null || cd / || exit
while read -r sr_mark sr_script_bytes sr_input_bytes; do
    if [[ $sr_script_bytes ]]; then
        printf '%s\0' "$(head -c $((sr_script_bytes + sr_input_bytes)) | sr_run "$sr_mark" "$sr_script_bytes")"
    else
        printf %s "$sr_mark"
    fi
done 3>&1 2>/dev/null
