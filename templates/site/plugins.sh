# shellcheck shell=bash
# Running plugins' checks in a folder that is removed afterwards.

sr_begin_checks() {
    sr_checks=$1
    mkdir -m 700 -- "$1" "$1/run" && cd -- "$1/run" || exit
    trap 'rm -rf -- "$sr_checks"' EXIT
}

# sr_install PATH BASE64
sr_install() { base64 -d <<<"$2" | install -D /dev/stdin "$1"; }

# sr_check CODE: prints what the code said on stderr, and then its status between NULs.
sr_check() {
    { (sr_code=$1; set --; eval "$sr_code") </dev/null >/dev/null; } 2>&1
    printf '\0%s\0' "$?"
}
