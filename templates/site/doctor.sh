# shellcheck shell=bash
# What `doctor` checks on any site.

# sr_check_site FOLDER: prints "ok|TEXT", "note|TEXT" or "problem|TEXT" for each thing that steps in FOLDER need.
sr_check_site() {
    local tool folder
    if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 402)); then
        echo "ok|bash $BASH_VERSION on $HOSTNAME"
    else
        echo "problem|bash $BASH_VERSION is too old: put bash 4.2 or later first on the PATH"
    fi
    [[ -r /proc/self/stat ]] || echo 'problem|there is no /proc: steps run on Linux, so choose a site with ssh'
    for tool in setsid sha256sum tar tail base64; do
        type -P "$tool" >/dev/null || echo "problem|$tool is missing: install coreutils, util-linux and tar"
    done
    type -P gcc >/dev/null || type -P cc >/dev/null || type -P clang >/dev/null ||
        echo 'note|no C compiler is on the PATH for the timer, so times are a millisecond or two too long, and ranks have no CPU time or memory'
    folder=$1
    until [[ -e $folder || $folder != */* ]]; do folder=${folder%/*}; done
    if [[ -d ${folder:-/} && -w ${folder:-/} ]]; then echo "ok|$1 can be written"; else echo "problem|$1 cannot be written: set workdir, or --dir"; fi
}
