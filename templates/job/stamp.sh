# shellcheck shell=bash

# Prints a checksum of the names, sizes and times of all files under its arguments. It reads none of them.
sr_stamp() {
    # shellcheck disable=SC2012
    LC_ALL=C TZ=UTC ls -ALRgo --full-time -- "$@" 2>&1 | while IFS= read -r line; do
        # Blocks are allocated lazily, and a folder's own line changes when a file only passes through.
        [[ $line == 'total '* || $line == d* ]] || printf '%s\n' "$line"
    done | cksum
}
