# shellcheck shell=bash
# Knowing a container's image. The functions of templates/job/stamp.sh come before this.

# sr_describe_image PATH STAMP: prints its stamp, its digest unless it still has that stamp, and its absolute path.
sr_describe_image() {
    local path=$1 stamp digest=
    [[ $path != \~/* ]] || path=$HOME${path:1}
    { [[ -e $path ]] && path=$(readlink -f -- "$path"); } || return 0
    stamp=$(sr_image_stamp "$path")
    if [[ $stamp != "$2" && -d $path ]]; then
        digest=$(cd -- "$path" && { find . -printf '%P %y %m %l\n'; find . -type f -exec sha256sum -- {} +; } | LC_ALL=C sort | sha256sum)
    elif [[ $stamp != "$2" ]]; then
        digest=$(sha256sum <"$path")
    fi
    printf '%s\n' "$stamp" "${digest%% *}" "$path"
}
